// Compares training on all ranks with training on one rank, for seeded random combinations of graph and
// options.
#include "trainer/trained_run.h"

namespace shardsage {
namespace {

using nlohmann::json;
using test::get_world;

enum class GraphShape { undirected, directed, acyclic, tree, kCount };

struct Combination {
  test::GraphSpec graph;
  json options;
};

// The shape and the presence of features cycle, so that every pair of them occurs. The rest is random.
Combination make_combination(uint64_t seed) {
  auto choose = [key = RandomKey(seed), sample_count = 0](const std::vector<json>& values) mutable {
    return values[key.derive(sample_count++).uniform_int(values.size())];
  };
  const auto shape = static_cast<GraphShape>(seed % static_cast<int>(GraphShape::kCount));
  const bool has_features = seed / static_cast<int>(GraphShape::kCount) % 2 == 1;
  test::GraphSpec graph = test::make_random_graph({.feature_dimension = 40,
                                                   .directed = shape != GraphShape::undirected,
                                                   .weighted = true,
                                                   .sparse = choose({false, true}),
                                                   .seed = seed});
  if (shape == GraphShape::acyclic) {
    std::erase_if(graph.edges, [](const auto& edge) { return edge.first >= edge.second; });
  } else if (shape == GraphShape::tree) {
    graph.edges.clear();
    for (InputIndex node = 1; node < graph.node_count; ++node)
      graph.edges.emplace_back(RandomKey(seed).derive(node).uniform_int(node), node);
  }
  graph.weights.resize(graph.edges.size());
  if (!has_features) {
    graph.feature_dimension = 0;
    graph.features.clear();
    graph.sparse = false;
  }
  json options{{"task", choose({"classes", "classes", "multilabel", "regression", "link"})},
               {"sampler", choose({"uniform", "labor"})},
               {"aggregator", choose({"mean", "gcn", "pool", "lstm"})},
               {"edge-weights", choose({"none", "messages", "sampling"})},
               {"prefetch", choose({0, 2})},
               {"cache-mib", choose({0, 1})},
               {"lr", 0.003}};
  if (!has_features) options["node-vectors"] = choose({8, 32});
  if (options["aggregator"] == "mean" && options["edge-weights"] != "sampling")
    options["model"] = choose({"sage", "gcn"});
  if (options["task"] == "multilabel" || options["task"] == "regression") {
    graph.label_kind = options["task"] == "multilabel" ? LabelKind::multilabel : LabelKind::numbers;
    for (const int32_t label : graph.classes) graph.label_values.push_back(label % 2 == 0 ? 1 : 0);
  }
  return {graph, options};
}

class RankInvariance : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Seed, RankInvariance, testing::Range(0, 32));

TEST_P(RankInvariance, HoldsForAnyCombinationOfOptions) {
  if (get_world().size() == 1) GTEST_SKIP() << "needs several ranks";
  const auto [graph, overrides] = make_combination(GetParam());
  const TrainOptions options = test::make_twenty_step_options(overrides.dump().c_str());
  const test::SharedGraph store(graph);
  const at::Tensor outputs = test::TrainedRun(get_world(), store.path(), options).compute_logits();
  const test::SharedGraph single_part_graph(graph, {.parts = 1});
  if (get_world().rank() > 0) return;
  EXPECT_TRUE(test::is_close(
      outputs, test::TrainedRun(Group(), single_part_graph.path(), options).compute_logits(), 1e-3))
      << overrides;
}

}  // namespace
}  // namespace shardsage
