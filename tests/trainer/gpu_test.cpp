// Compares training on a GPU with training on the CPU, and counts a step's kernel launches and host waits.
#include <c10/core/StreamGuard.h>
#include <shardsage/tensor/device_read.h>

#include "simulated/device.h"
#include "support/devices.h"
#include "trainer/trained_run.h"

namespace shardsage {
namespace {

using test::compute_single_rank_logits;
using test::get_world;
using test::is_close;
using test::make_twenty_step_options;
using test::SharedGraph;
using test::TrainedRun;

class Gpu : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    gpu_group_ = test::attach_device(get_world(), GetParam());
  }

  Group gpu_group_;
};
INSTANTIATE_TEST_SUITE_P(Each, Gpu, testing::ValuesIn(test::kGpus),
                         [](const auto& gpu) { return gpu.param; });

TEST_P(Gpu, RerunsAreBitIdenticalForAnyDevicePlacement) {
  const SharedGraph graph(test::make_random_graph({.feature_dimension = 4000}));
  const at::Tensor expected =
      TrainedRun(gpu_group_, graph.path(), make_twenty_step_options()).compute_logits();
  for (const char* overrides : {"{}", R"({"gpu-mib": 1})", R"({"gpu-mib": 0})"})
    EXPECT_TRUE(TrainedRun(gpu_group_, graph.path(), make_twenty_step_options(overrides))
                    .compute_logits()
                    .equal(expected))
        << overrides;
}

TEST_P(Gpu, CheckpointsResumeAcrossDevices) {
  const test::GraphSpec spec = test::make_random_graph();
  const SharedGraph graph(spec);
  TrainedRun run(gpu_group_, graph.path(), make_twenty_step_options(R"({"max-steps": 7, "eval-every": 1})"));
  run.resume(get_world(), 13);
  run.resume(gpu_group_, 20);
  EXPECT_TRUE(is_close(run.compute_logits(),
                       compute_single_rank_logits(spec, make_twenty_step_options(R"({"eval-every": 1})")),
                       1e-3));
}

TEST_P(Gpu, MetricsOfEachTaskMatchTheCpu) {
  test::GraphSpec spec = test::make_random_graph();
  for (const int32_t label : spec.classes) spec.label_values.push_back(label % 2 == 0 ? 1 : 0);
  for (const auto& [kind, overrides] : std::vector<std::pair<LabelKind, const char*>>{
           {LabelKind::classes, R"({"class-weights": "balanced", "node-vectors": 8, "clip-norm": 0.1})"},
           {LabelKind::classes, R"({"node-vectors": 8, "clip-norm": 0.1, "gpu-mib": 0})"},
           {LabelKind::classes, R"({"task": "link", "node-vectors": 8, "prefetch": 2})"},
           {LabelKind::classes, R"({"task": "link", "node-vectors": 8, "batch-size": 1, "lr": 0.001})"},
           {LabelKind::multilabel, R"({"class-weights": "balanced"})"},
           {LabelKind::numbers, "{}"},
           {LabelKind::classes, R"({"task": "link", "scorer": "mlp", "negatives": 2, "model": "gcn"})"}}) {
    spec.label_kind = kind;
    const SharedGraph graph(spec);
    TrainOptions options = make_twenty_step_options(overrides);
    options.eval_every = 9;
    const nlohmann::json expected = TrainedRun(get_world(), graph.path(), options).summary["test"];
    const nlohmann::json actual = TrainedRun(gpu_group_, graph.path(), options).summary["test"];
    EXPECT_NEAR(actual["loss"], expected["loss"], 1e-3 * expected["loss"].get<double>()) << overrides;
    // The tolerance allows the prediction of one example to differ.
    for (const auto& [metric, value] : expected.items())
      EXPECT_NEAR(actual[metric], value, 0.02) << metric << " " << overrides;
  }
}

TEST_P(Gpu, MpiCollectivesGiveTheSameResult) {
  const test::GraphSpec spec = test::make_random_graph();
  const SharedGraph graph(spec);
  const TrainedRun run(test::attach_device(get_world(), GetParam(), Collectives::mpi), graph.path(),
                       make_twenty_step_options());
  EXPECT_TRUE(
      is_close(run.compute_logits(), compute_single_rank_logits(spec, make_twenty_step_options()), 1e-3));
}

TEST_P(Gpu, DivergenceIsReportedAtTheSameStepAsOnTheCpu) {
  const SharedGraph graph(test::make_random_graph());
  for (const Group& group : {get_world(), gpu_group_}) {
    EXPECT_THAT([&] { TrainedRun(group, graph.path(), make_twenty_step_options(R"({"lr": 1e30})")); },
                test::fails_with("not finite at step 2:"));
  }
}

TEST(DevicePlacement, PrioritizesTheGraphThenAllFeaturesThenTheDeviceCache) {
  const auto plan_placement = [](int64_t capacity) {
    const DevicePlacement placement =
        fit_to_capacity(capacity, {.graph = 10, .features = 100, .cache_and_evaluation = 50});
    return std::tuple(placement.graph, placement.features, placement.device_cache_bytes);
  };
  EXPECT_EQ(plan_placement(160), std::tuple(true, true, 0));
  EXPECT_EQ(plan_placement(159), std::tuple(true, false, 100));
  EXPECT_EQ(plan_placement(40), std::tuple(true, false, 30));
  EXPECT_EQ(plan_placement(9), std::tuple(false, false, 9));
}

struct StepBudget {
  const char* name;
  const char* options;
  // The maximum kernel launches in a step, sampling included, on one rank and on several.
  std::array<int64_t, 2> max_launches;
  bool sparse = false;
};

class SimulatedStep : public testing::TestWithParam<StepBudget> {};
INSTANTIATE_TEST_SUITE_P(
    Each, SimulatedStep,
    testing::Values(StepBudget{"mean", R"({"fanout": "4,3,2"})", {106, 275}},
                    StepBudget{"no_prefetch", R"({"fanout": "4,3,2", "prefetch": 0})", {106, 275}},
                    StepBudget{"gcn", R"({"model": "gcn", "clip-norm": 1})", {103, 243}},
                    StepBudget{"pool_labor", R"({"aggregator": "pool", "sampler": "labor"})", {105, 254}},
                    StepBudget{"lstm", R"({"aggregator": "lstm"})", {176, 325}},
                    StepBudget{"sparse", R"({"feat-drop": 0.1, "cache-mib": 1})", {83, 227}, true},
                    StepBudget{"links_embeddings", R"({"task": "link", "node-vectors": 8})", {166, 288}}),
    [](const auto& test) { return test.param.name; });

TEST_P(SimulatedStep, NeverStallsTheComputeStreamAndWaitsTwice) {
  SKIP_WITHOUT("simulated");
  const Group device_group = test::attach_device(get_world(), "simulated");
  const SharedGraph graph(
      test::make_random_graph({.node_count = 2000, .edge_count = 8000, .sparse = GetParam().sparse}));
  const auto count_operations = [&](int64_t step_count) {
    TrainOptions options = make_twenty_step_options(GetParam().options);
    options.batch_size = 16;
    options.max_steps = step_count;
    test::simulated::Counters& counters = test::simulated::get_counters();
    counters.launches = counters.host_waits = counters.compute_stalls = 0;
    EXPECT_EQ(TrainedRun(device_group, graph.path(), options).summary["epochs"], 1);
    return at::tensor({counters.launches.load(), counters.host_waits.load(), counters.compute_stalls.load()});
  };
  // The difference of two runs excludes their setup.
  constexpr int64_t kStepCount = 10;
  const at::Tensor short_run = count_operations(3);
  const std::vector<int64_t> counts = test::to_vector(count_operations(3 + kStepCount) - short_run);
  EXPECT_LE(counts[0], kStepCount * GetParam().max_launches[get_world().size() > 1 ? 1 : 0]);
  // One wait for the counts of all sampling stages, and one for the previous step's loss.
  EXPECT_EQ(counts[1], 2 * kStepCount);
  EXPECT_EQ(counts[2], 0);
}

class SimulatedStreams : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT("simulated"); }

  const at::Device device_ = test::simulated::kDevice;
  const c10::Stream side_stream_ =
      c10::impl::VirtualGuardImpl(device_.type()).getStreamFromGlobalPool(device_);
};

TEST_F(SimulatedStreams, ExposeAMissingEvent) {
  std::optional<c10::StreamGuard> guard(side_stream_);
  const at::Tensor ones = at::ones({1}, device_);
  const c10::Event produced = record_event(device_);
  guard.reset();
  EXPECT_TRUE(std::isnan(ones.item<float>()));
  produced.block(get_current_stream(device_));
  EXPECT_EQ(ones.item<float>(), 1);
}

TEST_F(SimulatedStreams, ExposeAMissingRecordStream) {
  for (const bool recorded : {false, true}) {
    std::optional<c10::StreamGuard> guard(side_stream_);
    at::Tensor ones = at::ones({1}, device_);
    guard.reset();
    side_stream_.synchronize();
    const at::Tensor twos = ones + ones;
    if (recorded) ones.record_stream(get_current_stream(device_));
    ones.reset();
    side_stream_.synchronize();
    EXPECT_EQ(twos.item<float>() == 2, recorded);
  }
}

TEST_F(SimulatedStreams, CountOnlyABlockingReadAsAStall) {
  const std::atomic<int64_t>& stalls = test::simulated::get_counters().compute_stalls;
  const int64_t initial_stalls = stalls;
  const at::Tensor values = at::ones({1}, device_);
  const PendingRead read(values);
  values.add_(1);
  EXPECT_EQ(read.wait_for_result().item<float>(), 1);
  EXPECT_EQ(stalls, initial_stalls);
  EXPECT_EQ(values.item<float>(), 2);
  EXPECT_EQ(stalls, initial_stalls + 1);
}

}  // namespace
}  // namespace shardsage
