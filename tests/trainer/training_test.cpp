// End-to-end training through the library, comparing all ranks with a single rank.
#include <shardsage/nn/graph_conv.h>
#include <shardsage/nn/model.h>
#include <shardsage/nn/sage_conv.h>
#include <shardsage/nn/stack.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/inference/inference.h>
#include <shardsage/trainer/run/checkpoint.h>
#include <shardsage/trainer/train.h>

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

struct TrainingVariant {
  const char* name;
  const char* options;
  test::RandomGraphOptions graph;
};

class RankCount : public testing::TestWithParam<std::tuple<TrainingVariant, std::string>> {};
INSTANTIATE_TEST_SUITE_P(
    Each, RankCount,
    testing::Combine(
        testing::Values(
            TrainingVariant{"mean", R"({"fanout": "4,3,2"})"},
            TrainingVariant{"on_the_host",
                            R"({"gpu-mib": 0, "aggregator": "pool", "edge-weights": "messages"})",
                            {.weighted = true}},
            TrainingVariant{"device_cache", R"({"gpu-mib": 1, "lr": 0.001})", {.feature_dimension = 4000}},
            TrainingVariant{"gcn_aggregator",
                            R"({"aggregator": "gcn", "edge-weights": "messages", "norm": "l2"})",
                            {.weighted = true}},
            TrainingVariant{"pool", R"({"aggregator": "pool", "feat-drop": 0.2})"},
            TrainingVariant{"lstm", R"({"aggregator": "lstm", "norm": "layer"})"},
            TrainingVariant{"gcn",
                            R"({"model": "gcn", "edge-weights": "messages"})",
                            {.directed = true, .weighted = true}},
            TrainingVariant{"sparse",
                            R"({"feat-drop": 0.3, "cache-mib": 1, "prefetch": 2})",
                            {.feature_dimension = 100, .sparse = true}},
            TrainingVariant{
                "weighted_labor", R"({"sampler": "labor", "edge-weights": "sampling"})", {.weighted = true}},
            TrainingVariant{"empty_local_batches", R"({"batch-size": 1, "lr": 0.001, "model": "gcn"})"},
            TrainingVariant{"sparse_empty_local_batches",
                            R"({"batch-size": 1, "lr": 0.001})",
                            {.feature_dimension = 100, .sparse = true}},
            TrainingVariant{
                "whole_graph",
                R"({"model": "gcn", "fanout": "all,all,all", "batch-size": 999, "residual": true})"}),
        testing::Values("cpu", "simulated", "cuda")),
    [](const auto& test) {
      return fmt::format("{}_{}", std::get<0>(test.param).name, std::get<1>(test.param));
    });

TEST_P(RankCount, DoesNotChangeTheResult) {
  const auto& [variant, device] = GetParam();
  SKIP_WITHOUT(device);
  const test::GraphSpec spec = test::make_random_graph(variant.graph);
  const TrainOptions options = make_twenty_step_options(variant.options);
  const SharedGraph graph(spec);
  const TrainedRun run(test::attach_device(get_world(), device), graph.path(), options);
  EXPECT_TRUE(is_close(run.compute_logits(), compute_single_rank_logits(spec, options), 1e-3));
}

TEST(Training, ADifferentSeedChangesTheResult) {
  const test::GraphSpec spec = test::make_random_graph();
  const at::Tensor logits = compute_single_rank_logits(spec, make_twenty_step_options());
  const at::Tensor difference =
      compute_single_rank_logits(spec, make_twenty_step_options(R"({"seed": 1})")) - logits;
  EXPECT_GT(difference.norm().item<double>(), 0.1 * logits.norm().item<double>());
}

class CustomModel : public Model {
 public:
  explicit CustomModel(const StackShape& shape)
      : first_(register_module("first", GraphConv(shape.inputs, 10))),
        second_(register_module("second", SAGEConv(10, shape.outputs))) {}

  at::Tensor layer(int64_t index, const Graph& block, const Rows& input) override {
    if (index == 0) return first_(block, dropout(block, input, 0.3, is_training())).tanh();
    return second_(block, dropout(block, input.tensor(), 0.3, is_training()));
  }

 private:
  GraphConv first_;
  SAGEConv second_;
};

TEST(Training, ACustomModelMatchesTheSingleRankResult) {
  const test::GraphSpec spec = test::make_random_graph();
  const ModelFactory factory = [](const StackShape& shape) { return std::make_shared<CustomModel>(shape); };
  const SharedGraph graph(spec);
  EXPECT_TRUE(
      is_close(TrainedRun(get_world(), graph.path(), make_twenty_step_options(), factory).compute_logits(),
               compute_single_rank_logits(spec, make_twenty_step_options(), factory), 1e-3));
}

TEST(Training, ThreeTrainingNodesAndUnevenValidationGiveTheOneRankResult) {
  test::GraphSpec spec = test::make_random_graph();
  std::ranges::fill(spec.splits, Split::none);
  for (InputIndex node = 0; node < 8; ++node) {
    spec.classes[node] = node % 4;
    spec.splits[node] = node < 3 ? Split::train : node < 5 ? Split::valid : Split::test;
  }
  const SharedGraph graph(spec);
  const TrainOptions options = make_twenty_step_options(R"({"eval-every": 1})");
  const TrainedRun run(get_world(), graph.path(), options);
  const at::Tensor logits = run.compute_logits();
  EXPECT_TRUE(is_close(logits, compute_single_rank_logits(spec, options), 1e-3));
  const at::Tensor labels = test::make_ids({1, 2, 3});
  EXPECT_NEAR(run.summary["test"]["accuracy"],
              logits.slice(0, 5, 8).argmax(1).eq(labels).to(at::kDouble).mean().item<double>(), 1e-9);
  EXPECT_NEAR(run.summary["test"]["loss"],
              at::cross_entropy_loss(logits.slice(0, 5, 8), labels).item<double>(), 1e-4);
}

TEST(Training, AResumedRunIsBitIdenticalToAnUninterruptedOne) {
  const SharedGraph graph(test::make_random_graph());
  for (const char* overrides : {R"({"eval-every": 1})", R"({"fanout": "all,all", "batch-size": 999})"}) {
    TrainOptions options = make_twenty_step_options(overrides);
    const TrainedRun uninterrupted(get_world(), graph.path(), options);
    options.max_steps = 7;
    TrainedRun resumed(get_world(), graph.path(), options);
    resumed.resume(get_world(), 20);
    EXPECT_TRUE(resumed.compute_logits().equal(uninterrupted.compute_logits()));
    EXPECT_EQ(resumed.summary["model_step"], uninterrupted.summary["model_step"]);
  }
}

TEST(Training, AMultiRankCheckpointResumesOnOneRank) {
  const test::GraphSpec spec = test::make_random_graph();
  const SharedGraph graph(spec);
  const at::Tensor expected = compute_single_rank_logits(spec, make_twenty_step_options());
  TrainedRun run(get_world(), graph.path(), make_twenty_step_options(R"({"max-steps": 9})"));
  if (get_world().rank() > 0) return;
  run.resume(Group(), 20);
  EXPECT_TRUE(is_close(run.compute_logits(), expected, 1e-3));
}

// Builds `spec` as one Graph, with duplicate edges merged.
Graph build_reference_graph(const test::GraphSpec& spec) {
  const at::Tensor adjacency = at::zeros({spec.node_count, spec.node_count}, at::kBool);
  for (const auto& [u, v] : spec.edges) {
    adjacency.data_ptr<bool>()[u * spec.node_count + v] = true;
    if (!spec.directed) adjacency.data_ptr<bool>()[v * spec.node_count + u] = true;
  }
  const at::Tensor pairs = adjacency.nonzero();
  return Graph::homogeneous(pairs.select(1, 0), pairs.select(1, 1), spec.node_count);
}

TEST(Inference, MatchesAFullGraphForwardPass) {
  for (const char* overrides : {"{}", R"({"aggregator": "gcn"})", R"({"aggregator": "pool"})",
                                R"({"aggregator": "lstm"})", R"({"model": "gcn"})"}) {
    const test::GraphSpec spec = test::make_random_graph({.directed = true});
    TrainOptions options = make_twenty_step_options(overrides);
    options.fanout = "2,2,2";
    options.max_steps = 2;
    const SharedGraph graph(spec);
    const TrainedRun run(get_world(), graph.path(), options);
    const Graph reference_graph = options.stack.model == LayerKind::gcn
                                      ? build_reference_graph(spec).remove_self_loops().add_self_loops()
                                      : build_reference_graph(spec);
    const std::shared_ptr<Model> model = run.load_model();
    model->eval();
    EXPECT_TRUE(
        is_close(run.compute_logits(), model->forward(std::vector(3, reference_graph),
                                                      at::tensor(spec.features).view({spec.node_count, -1}))))
        << overrides;
  }
}

TEST(Inference, ChunkedSubsetMatchesAForwardPassOverAllNeighbors) {
  const SharedGraph graph(test::make_random_graph({.node_count = 70000, .edge_count = 100000}));
  const SharedStore store(get_world(), graph.path());
  const Share share(store);
  const ShardedTable features = load_features(store);
  at::manual_seed(0);
  const at::Tensor requested_rows = share.find_split_rows(Split::train);
  for (const char* aggregator : {"mean", "pool"}) {
    Stack stack({.aggregator = aggregator, .hidden = 7}, {8, 3, 3});
    stack.eval();
    const Sample sample = sample_blocks(get_world(), share, share.to_node_ids(requested_rows), RandomKey(),
                                        {std::vector(3, kAllNeighbors)});
    EXPECT_TRUE(is_close(Inference(get_world(), share, 3, requested_rows).run(stack, features),
                         stack.forward(sample.blocks, features.fetch(get_world(), sample.inputs))));
  }
}

TEST(GraphConv, OnSampledBlocksEstimatesTheWholeGraphValue) {
  const test::GraphSpec spec = test::make_random_graph({.node_count = 40, .edge_count = 200});
  const SharedGraph graph(spec);
  const SharedStore store(get_world(), graph.path());
  const Share share(store, {.self_loops = false});
  const ShardedTable features = load_features(store);
  const at::Tensor seeds = share.to_node_ids(make_range(0, share.ownership.node_count));
  const at::NoGradGuard no_grad;
  GraphConv layer(8, 3);
  constexpr int kSampleCount = 300;
  at::Tensor mean = at::zeros({seeds.numel(), 3});
  for (int sample_index = 0; sample_index < kSampleCount; ++sample_index) {
    const Sample sample = sample_blocks(get_world(), share, seeds, RandomKey(sample_index), {{3}});
    mean += layer(sample.blocks[0], features.fetch(get_world(), sample.inputs)) / kSampleCount;
  }
  const at::Tensor exact = layer(build_reference_graph(spec).remove_self_loops().add_self_loops(),
                                 at::tensor(spec.features).view({40, 8}));
  EXPECT_TRUE(is_close(mean, exact.index_select(0, share.input_indices), 0.1));
  // If the block already contains self-loops, each is counted once.
  const Sample self_loop_sample =
      sample_blocks(get_world(), Share(store), seeds, RandomKey(), {{kAllNeighbors}});
  EXPECT_TRUE(
      is_close(layer(self_loop_sample.blocks[0], features.fetch(get_world(), self_loop_sample.inputs)),
               exact.index_select(0, share.input_indices)));
}

}  // namespace
}  // namespace shardsage
