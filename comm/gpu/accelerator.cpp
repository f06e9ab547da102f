#include <ATen/Context.h>
#include <shardsage/base/error.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/gpu/accelerator.h>

#include <future>
#include <map>
#include <thread>

namespace shardsage {

int64_t count_max_ranks_per_gpu(const std::vector<std::string>& identities) {
  std::map<std::string, int64_t> counts;
  int64_t max_count = 0;
  for (const std::string& identity : identities) max_count = std::max(max_count, ++counts[identity]);
  return max_count;
}

LinkResult connect_gpu_link(const Group& group, LinkFactory factory, double timeout_seconds) {
  using namespace std::chrono_literals;
  // If another rank fails, the factory may block forever, so its thread cannot be joined.
  std::packaged_task<LinkResult()> task([factory = std::move(factory)]() -> LinkResult {
    try {
      return {.link = factory()};
    } catch (const std::exception& error) {
      return {.error = error.what()};
    }
  });
  const std::shared_future<LinkResult> result = task.get_future();
  std::thread(std::move(task)).detach();

  const std::string kPending = "pending";
  for (const Stopwatch stopwatch;;) {
    std::string status = kPending;
    if (result.wait_for(20ms) == std::future_status::ready) {
      status = result.get().error;
    } else if (stopwatch.seconds() > timeout_seconds) {
      status = fmt::format("NCCL has not started in {:g} seconds ({})", timeout_seconds, "timeout"_option);
    }
    const std::vector<std::string> statuses = group.all_gather(status);
    for (int rank = 0; rank < group.size(); ++rank) {
      if (statuses[rank].empty() || statuses[rank] == kPending) continue;
      return {.error = fmt::format("{} (rank {} on {})", statuses[rank], rank, group.hosts()[rank])};
    }
    if (std::ranges::count(statuses, kPending) > 0) continue;
    watch_gpu_link(result.get().link);
    return result.get();
  }
}

Group assign_gpus(const Group& group, double timeout_seconds, Collectives collectives) {
  const auto hosts = group.hosts().begin();
  const OpenedGpu gpu = open_gpu(std::count(hosts, hosts + group.rank(), hosts[group.rank()]));
  // Some of LibTorch's gradients, such as that of index_select, otherwise accumulate in a nondeterministic
  // order.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/true);
  at::globalContext().setDeterministicFillUninitializedMemory(false);

  const int64_t max_ranks_per_gpu = count_max_ranks_per_gpu(group.all_gather(gpu.identity));
  Accelerator accelerator{.device = gpu.device, .name = gpu.name};
  if (collectives == Collectives::mpi) {
    accelerator.mpi_reason = fmt::format("{} is mpi", "collectives"_option);
  } else if (collectives == Collectives::automatic && max_ranks_per_gpu > 1) {
    accelerator.mpi_reason = "NCCL rejects ranks that share a GPU";
  } else if (collectives == Collectives::nccl || group.size() > 1) {
    const LinkResult result =
        connect_gpu_link(group, make_nccl_link_factory(group, gpu.device), timeout_seconds);
    require(result.link || collectives == Collectives::automatic,
            "{}: {}; set NCCL_DEBUG=WARN for details, or use {}", "collectives"_option.with_value("nccl"),
            result.error, "collectives"_option.with_value("mpi"));
    accelerator.link = result.link;
    accelerator.mpi_reason = result.error;
  }
  accelerator.free_bytes = get_free_gpu_bytes(gpu.device) / max_ranks_per_gpu;
  return group.with_accelerator(std::move(accelerator));
}

}  // namespace shardsage
