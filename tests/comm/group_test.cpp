#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/gpu/accelerator.h>

#include <cmath>
#include <thread>

#include "simulated/device.h"
#include "support/devices.h"
#include "support/expect.h"
#include "support/world.h"

namespace shardsage {
namespace {

using test::fails_with;
using test::get_world;

// The magnitudes differ greatly between ranks, so that the sum depends on the reduction order.
at::Tensor make_operand(int rank, int64_t count) {
  return (at::arange(count, at::kFloat) * 0.37 + rank).sin() * std::pow(100.0, rank % 3);
}

TEST(Group, AllReduceSumsInRankOrder) {
  for (const int64_t count : {0, 1, 3, 1000, 700'001}) {
    at::Tensor expected = make_operand(0, count);
    for (int rank = 1; rank < get_world().size(); ++rank) expected += make_operand(rank, count);
    const at::Tensor sum = make_operand(get_world().rank(), count);
    get_world().all_reduce(sum);
    EXPECT_TRUE(sum.equal(expected)) << count;
  }
}

TEST(Group, AllReduceComputesMaxAndMinAndPropagatesNan) {
  const int last_rank = get_world().size() - 1;
  const at::Tensor maximum = at::full({}, get_world().rank(), at::kLong);
  const at::Tensor minimum = at::full({2}, 5 - get_world().rank(), at::kInt);
  const at::Tensor with_nan = at::full({}, get_world().rank() == last_rank ? NAN : 1.0, at::kDouble);
  get_world().all_reduce(maximum, ReduceOp::max);
  get_world().all_reduce(minimum, ReduceOp::min);
  get_world().all_reduce(with_nan, ReduceOp::max);
  EXPECT_EQ(maximum.item<int64_t>(), last_rank);
  EXPECT_TRUE(minimum.equal(at::full({2}, 5 - last_rank, at::kInt)));
  EXPECT_TRUE(std::isnan(with_nan.item<double>()));
}

class GroupOnDevice : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Gpu, GroupOnDevice, testing::ValuesIn(test::kGpus),
                         [](const auto& gpu) { return gpu.param; });

void check_device_collectives(const Group& group) {
  const int size = group.size();
  const at::Tensor sum = at::full({100'001}, group.rank() + 1.0, at::kFloat).to(group.device());
  group.all_reduce(sum);
  EXPECT_TRUE(sum.cpu().equal(at::full({100'001}, size * (size + 1) / 2, at::kFloat)));

  // Every rank sends r rows to rank r.
  Counts send_counts;
  for (int r = 0; r < size; ++r) send_counts.push_back(r);
  const Counts receive_counts(size, group.rank());
  const at::Tensor rows =
      make_operand(group.rank(), 3 * size * (size - 1) / 2).view({size * (size - 1) / 2, 3});
  const at::Tensor received = group.all_to_all(rows.to(group.device()), send_counts, receive_counts);
  EXPECT_EQ(received.device(), group.device());
  EXPECT_TRUE(received.cpu().equal(get_world().all_to_all(rows, send_counts, receive_counts)));
}

TEST_P(GroupOnDevice, MovesDeviceTensorsThroughMpi) {
  SKIP_WITHOUT(GetParam());
  const Group group = test::attach_device(get_world(), GetParam(), Collectives::mpi);
  EXPECT_EQ(group.accelerator().link, nullptr);
  check_device_collectives(group);
}

// Ranks that share a real GPU have no link unless SHARDSAGE_TEST_NCCL is set.
TEST_P(GroupOnDevice, MovesDeviceTensorsOverTheLink) {
  SKIP_WITHOUT(GetParam());
  const Group group = test::attach_device(
      get_world(), GetParam(), get_world().size() == 1 ? Collectives::nccl : Collectives::automatic);
  if (!group.accelerator().link) GTEST_SKIP() << group.accelerator().mpi_reason;
  check_device_collectives(group);
  EXPECT_EQ(group.accelerator().link->poll_progress().completed, get_world().size() == 1 ? 1 : 2);
}

// The last rank's factory fails or hangs. The others then block, as in ncclCommInitRank.
TEST(Accelerator, NoRankGetsALinkIfOneFailsToInitialize) {
  const bool is_last_rank = get_world().rank() == get_world().size() - 1;
  const auto block = [] {
    std::this_thread::sleep_for(std::chrono::hours(1));
    return nullptr;
  };
  const auto fail_to_start = []() -> std::shared_ptr<GpuLink> { fail("duplicate GPU"); };
  const LinkResult failed =
      connect_gpu_link(get_world(), is_last_rank ? LinkFactory(fail_to_start) : block, 60);
  EXPECT_EQ(failed.link, nullptr);
  EXPECT_THAT(failed.error,
              testing::StartsWith(fmt::format("duplicate GPU (rank {} on", get_world().size() - 1)));

  const std::shared_ptr<GpuLink> link = test::simulated::make_link(get_world());
  const LinkFactory succeed = [link] { return std::shared_ptr(link); };
  const LinkResult timed_out = connect_gpu_link(get_world(), is_last_rank ? block : succeed, 0.1);
  EXPECT_EQ(timed_out.link, nullptr);
  EXPECT_THAT(timed_out.error, testing::HasSubstr("has not started in 0.1 seconds"));
  EXPECT_EQ(connect_gpu_link(get_world(), succeed, 60).link, link);
}

TEST(Accelerator, CountsRanksPerGpuByIdentity) {
  EXPECT_EQ(count_max_ranks_per_gpu({"a", "b", "c"}), 1);
  EXPECT_EQ(count_max_ranks_per_gpu({"a", "b", "a"}), 2);
}

TEST(Group, BroadcastsFromAnyRank) {
  for (int root = 0; root < get_world().size(); ++root) {
    const at::Tensor values = make_operand(get_world().rank(), 600'000);
    get_world().broadcast(values, root);
    EXPECT_TRUE(values.equal(make_operand(root, 600'000)));
    EXPECT_EQ(get_world().broadcast(std::string(get_world().rank(), '\xe9'), root),
              std::string(root, '\xe9'));
  }
}

TEST(Group, GathersInRankOrder) {
  const at::Tensor gathered = get_world().all_gather(make_operand(get_world().rank(), 6).view({2, 3}));
  const auto texts = get_world().all_gather(std::string(get_world().rank(), '\0'));
  ASSERT_EQ(gathered.size(0), get_world().size());
  ASSERT_EQ(get_world().hosts().size(), get_world().size());
  for (int rank = 0; rank < get_world().size(); ++rank) {
    EXPECT_TRUE(gathered[rank].equal(make_operand(rank, 6).view({2, 3})));
    EXPECT_EQ(texts[rank], std::string(rank, '\0'));
  }
}

at::Tensor make_rows(int source, int destination, int64_t count, int64_t dimension) {
  return (at::arange(count * dimension) * 100 + source * 10 + destination).view({count, dimension});
}

TEST(Group, AllToAllDeliversEveryRow) {
  const int this_rank = get_world().rank();
  EXPECT_TRUE(rc::check([&] {
    const auto dimension = *rc::gen::inRange<int64_t>(0, 5);
    const auto counts = *rc::gen::container<Counts>(get_world().size() * get_world().size(),
                                                    rc::gen::element<int64_t>(0, 0, 1, 7, 300, 5000));
    const Counts send_counts(counts.begin() + this_rank * get_world().size(),
                             counts.begin() + (this_rank + 1) * get_world().size());
    const Counts receive_counts = get_world().all_to_all(send_counts);
    std::vector<at::Tensor> outgoing;
    std::vector<at::Tensor> expected;
    for (int rank = 0; rank < get_world().size(); ++rank) {
      outgoing.push_back(make_rows(this_rank, rank, send_counts[rank], dimension));
      expected.push_back(
          make_rows(rank, this_rank, counts[rank * get_world().size() + this_rank], dimension));
    }
    RC_ASSERT(
        get_world().all_to_all(at::cat(outgoing), send_counts, receive_counts).equal(at::cat(expected)));
  }));
}

TEST(Group, SendsMoreThanTwoGibibytes) {
  if (get_world().size() != 2) GTEST_SKIP() << "one pair of ranks is enough";
  constexpr int64_t kCount = (int64_t{1} << 28) + 3;
  constexpr int64_t kStride = 100'003;
  const at::Tensor values = at::empty({kCount}, at::kLong);
  const at::Tensor sentinels = values.slice(0, (kCount - 1) % kStride, kCount, kStride);
  if (get_world().rank() == 0) {
    sentinels.copy_(at::arange(sentinels.numel()));
    get_world().send(values, 1);
  } else {
    get_world().receive(values, 0);
    EXPECT_TRUE(sentinels.equal(at::arange(sentinels.numel())));
  }
}

TEST(Group, DuplicatesRunConcurrentlyAndCountTrafficSeparately) {
  const Group first = get_world().duplicate();
  const Group second = get_world().duplicate();
  const auto run_all_reduces = [](const Group& group, int round_count) {
    for (int round = 0; round < round_count; ++round) {
      const at::Tensor value = at::full({}, round, at::kLong);
      group.all_reduce(value);
      EXPECT_EQ(value.item<int64_t>(), round * group.size());
    }
  };
  std::jthread second_thread(run_all_reduces, second, 300);
  run_all_reduces(first, 200);
  second_thread.join();
  EXPECT_EQ(first.traffic().bytes_sent, 200 * 8 * (get_world().size() - 1));
  EXPECT_EQ(second.traffic().bytes_sent, 300 * 8 * (get_world().size() - 1));
}

TEST(Group, InterruptUnblocksAWaitingThread) {
  if (get_world().size() == 1) GTEST_SKIP() << "a single rank never waits";
  const Group group = get_world().duplicate();
  const std::jthread waiter([&] {
    const int next = (group.rank() + 1) % group.size();
    EXPECT_THAT([&] { group.receive(at::empty({1}), next); }, fails_with("interrupted"));
  });
  group.interrupt();
}

TEST(Group, RejectsInvalidArguments) {
  const Counts ones(get_world().size(), 1);
  EXPECT_THAT([] { get_world().all_reduce(at::empty({2, 3}).t()); }, fails_with("contiguous"));
  EXPECT_THAT([] { get_world().broadcast(at::empty({1}), 9); }, fails_with("no rank 9"));
  EXPECT_THAT([] { get_world().send(at::empty({1}), get_world().rank()); }, fails_with("itself"));
  EXPECT_THAT([] { get_world().all_to_all(Counts(9)); }, fails_with("9 rows"));
  EXPECT_THAT([&] { get_world().all_to_all(at::empty({9}), ones, Counts(9)); }, fails_with("9 counts"));
}

}  // namespace
}  // namespace shardsage
