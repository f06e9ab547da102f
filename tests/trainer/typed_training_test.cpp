// Node tasks on graphs with types and times: rank invariance, resuming and the GPU code path.
#include <shardsage/trainer/optimizer.h>

#include "support/devices.h"
#include "trainer/trained_run.h"

namespace shardsage {
namespace {

struct TypedCase {
  const char* name;
  test::TypedGraphOptions graph;
  const char* options;
  LabelKind label_kind = LabelKind::classes;
};

constexpr test::TypedGraphOptions kTimedTargets{
    .edge_times = true, .edge_features = true, .node_times = true, .target_count = 300};
constexpr test::TypedGraphOptions kTimedNodes{.typed = false, .edge_times = true, .node_times = true};

Dataset make_case_graph(const TypedCase& typed_case) {
  Dataset dataset = test::make_typed_graph(typed_case.graph);
  if (typed_case.label_kind == LabelKind::classes) return dataset;
  Labels& labels = typed_case.graph.target_count > 0 ? dataset.targets.labels : dataset.labels;
  Labels converted{.kind = typed_case.label_kind, .names = {"low_bit", "high_bit"}};
  for (const int32_t label : labels.classes) {
    for (const int bit : {label % 2, label / 2})
      converted.values.push_back(label < 0 ? std::numeric_limits<float>::quiet_NaN()
                                           : static_cast<float>(bit));
  }
  labels = converted;
  return dataset;
}

// Evaluates only at the end, so that the last model is kept even if the run is resumed.
TrainOptions make_case_options(const char* overrides) {
  TrainOptions options = test::make_twenty_step_options(overrides);
  options.lr = 0.003;
  options.explicit_options.insert("lr");
  options.eval_every = 1000;
  return options;
}

class TypedTraining : public testing::TestWithParam<TypedCase> {
 protected:
  // Compares `run`, on all ranks, with an uninterrupted run on one CPU rank and a store of one part.
  static void expect_single_rank_results(const test::TrainedRun& run) {
    const at::Tensor outputs = run.predict_array();
    const test::SharedGraph single_part_graph(make_case_graph(GetParam()), {.parts = 1});
    if (test::get_world().rank() > 0) return;
    const test::TrainedRun expected(Group(), single_part_graph.path(), make_case_options(GetParam().options));
    EXPECT_TRUE(test::is_close(outputs, expected.predict_array(), 1e-3));
    const double loss = expected.summary["test"]["loss"];
    EXPECT_NEAR(run.summary["test"]["loss"], loss, 1e-3 * loss);
  }
};

INSTANTIATE_TEST_SUITE_P(
    Each, TypedTraining,
    testing::Values(
        TypedCase{"sage_embeddings",
                  {},
                  R"({"embedding-types": "auto", "node-vectors": 8, "cache-mib": 1, "prefetch": 2})"},
        TypedCase{"sage_constant", {}, R"({"embedding-types": "none", "normalize-features": "columns"})"},
        TypedCase{"pool_directed",
                  {.directed = true},
                  R"({"aggregator": "pool", "embedding-types": "user,tag", "node-vectors": 8})"},
        TypedCase{
            "rgcn_bases", {.edge_features = true}, R"({"model": "rgcn", "bases": 2})", LabelKind::multilabel},
        TypedCase{"gcn", {}, R"({"model": "gcn", "gpu-mib": 0})"},
        TypedCase{"gat_untyped", {.typed = false}, R"({"model": "gat", "attn-drop": 0.2})"},
        TypedCase{"gatv2", {.edge_features = true}, R"({"model": "gatv2", "heads": 2})", LabelKind::numbers},
        TypedCase{"lightgcn", {}, R"({"model": "lightgcn", "embedding-types": "all", "node-vectors": 8})"},
        TypedCase{"targets_without_times", {.target_count = 300}, R"({"class-weights": "balanced"})"},
        TypedCase{"timed_targets", kTimedTargets,
                  R"({"normalize-features": "columns", "cache-mib": 1, "prefetch": 2})"},
        TypedCase{"timed_targets_uniform", kTimedTargets,
                  R"({"sampler": "uniform", "embedding-types": "all", "node-vectors": 8})",
                  LabelKind::numbers},
        TypedCase{"timed_targets_gat", kTimedTargets,
                  R"({"model": "gat", "sampler": "recent", "gpu-mib": 0})", LabelKind::multilabel},
        TypedCase{"timed_nodes_rgcn", kTimedNodes, R"({"model": "rgcn"})"},
        TypedCase{"timed_nodes_gatv2", kTimedNodes, R"({"model": "gatv2", "sampler": "uniform"})"}),
    [](const auto& test) { return test.param.name; });

TEST_P(TypedTraining, ResumedRunOnAllRanksMatchesOneRank) {
  if (test::get_world().size() != 3) GTEST_SKIP() << "runs on three ranks";
  const test::SharedGraph graph(make_case_graph(GetParam()));
  TrainOptions options = make_case_options(GetParam().options);
  options.max_steps = 7;
  test::TrainedRun run(test::get_world(), graph.path(), options);
  run.resume(test::get_world(), 20);
  expect_single_rank_results(run);
}

TEST_P(TypedTraining, GpuMatchesTheCpu) {
  if (test::get_world().size() != 2) GTEST_SKIP() << "runs on two ranks";
  for (const std::string& device : test::kGpus) {
    if (!test::get_skip_reason(device).empty()) continue;
    const test::SharedGraph graph(make_case_graph(GetParam()));
    expect_single_rank_results({test::attach_device(test::get_world(), device), graph.path(),
                                make_case_options(GetParam().options)});
  }
}

TEST(MovingAverage, FollowsTheParametersAndSwapsBack) {
  constexpr double kDecay = 0.2;
  const at::Tensor parameter = at::ones({3}).requires_grad_();
  Optimizer optimizer(Group(), {parameter}, /*weight_decay=*/0, kDecay);
  at::Tensor expected = parameter.detach().clone();
  for (int64_t step = 1; step <= 4; ++step) {
    parameter.square().sum().backward();
    optimizer.update(step, /*learning_rate=*/0.1);
    const double decay = step == 1 ? 2.0 / 11 : kDecay;
    expected = decay * expected + (1 - decay) * parameter.detach();
  }
  const at::Tensor latest = parameter.detach().clone();
  optimizer.swap_with_average();
  EXPECT_TRUE(test::is_close(parameter.detach(), expected));
  optimizer.swap_with_average();
  EXPECT_TRUE(parameter.equal(latest));
}

TEST(TemporalTraining, RejectsModelsThatNormalizeByTheWholeGraph) {
  const test::SharedGraph graph(test::make_typed_graph(kTimedTargets));
  if (test::get_world().rank() > 0) return;
  EXPECT_THAT([&] { test::TrainedRun(Group(), graph.path(), make_case_options(R"({"model": "gcn"})")); },
              test::fails_with("would leak later edges"));
  EXPECT_THAT([&] { test::TrainedRun(Group(), graph.path(), make_case_options(R"({"model": "lightgcn"})")); },
              test::fails_with("would leak later edges"));
}

TEST(TemporalTraining, RejectsATargetThatPrecedesItsNode) {
  Dataset dataset =
      test::make_typed_graph({.typed = false, .edge_times = true, .node_times = true, .target_count = 50});
  for (size_t i = 0; i < dataset.targets.nodes.size(); ++i)
    dataset.targets.times[i] = dataset.node_times[dataset.targets.nodes[i]] - (i == 7 ? 1 : 0);
  const test::SharedGraph graph(dataset);
  EXPECT_THAT([&] { test::TrainedRun(test::get_world(), graph.path(), make_case_options("{}")); },
              test::fails_with("1 targets are earlier than their node's own time"));
}

}  // namespace
}  // namespace shardsage
