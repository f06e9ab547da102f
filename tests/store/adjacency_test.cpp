#include <shardsage/base/parallel.h>
#include <shardsage/store/adjacency.h>

#include "support/expect.h"
#include "support/graphs.h"

namespace shardsage {
namespace {

using testing::ElementsAre;

Adjacency build_test_adjacency(const test::GraphSpec& spec) {
  return build_adjacency(spec.node_count, test::to_dataset(spec).edges, spec.directed);
}

template <class T>
std::vector<T> copy_to_vector(const BigArray<T>& values) {
  return {values.begin(), values.end()};
}

}  // namespace

TEST(Adjacency, SumsDuplicateWeightsOverBothDirections) {
  const Adjacency graph = build_test_adjacency({.node_count = 4,
                                                .edges = {{2, 0}, {0, 1}, {1, 0}, {0, 1}, {2, 2}, {2, 2}},
                                                .weights = {1, 2, 4, 8, 16, 32}});
  EXPECT_THAT(graph.indptr, ElementsAre(0, 2, 3, 5, 5));
  EXPECT_THAT(copy_to_vector(graph.indices), ElementsAre(1, 2, 0, 0, 2));
  EXPECT_THAT(copy_to_vector(graph.weights), ElementsAre(14, 1, 14, 1, 48));
  EXPECT_EQ(graph.count_edges(), 2);
  EXPECT_EQ(graph.self_loop_count, 1);
  EXPECT_THAT(compute_out_degrees(graph), ElementsAre(2, 1, 1, 0));
}

TEST(Adjacency, KeepsTheWeightsOfASymmetricMatrix) {
  const Adjacency graph = build_test_adjacency({.node_count = 3,
                                                .edges = {{0, 1}, {1, 0}, {1, 2}, {2, 1}, {2, 1}, {2, 2}},
                                                .weights = {3, 3, 5, 1, 4, 7}});
  EXPECT_THAT(copy_to_vector(graph.weights), ElementsAre(3, 3, 5, 5, 7));
}

TEST(Adjacency, RejectsWeightOverflow) {
  EXPECT_THAT(
      [] { build_test_adjacency({.node_count = 2, .edges = {{0, 1}, {0, 1}}, .weights = {3e38, 3e38}}); },
      test::fails_with("6e+38"));
}

TEST(Adjacency, MultipleBucketsMatchReferenceSort) {
  test::GraphSpec spec = test::make_random_graph(
      {.node_count = 3000, .edge_count = 300'000, .feature_dimension = 0, .weighted = true});
  std::vector<std::pair<InputIndex, InputIndex>> expected_edges = spec.edges;
  for (const auto& [source, destination] : spec.edges) expected_edges.emplace_back(destination, source);
  std::ranges::sort(expected_edges);
  expected_edges.erase(std::ranges::unique(expected_edges).begin(), expected_edges.end());
  for (const bool weighted : {true, false}) {
    if (!weighted) spec.weights.clear();
    const Adjacency graph = build_test_adjacency(spec);
    std::vector<std::pair<InputIndex, InputIndex>> actual_edges;
    for (InputIndex node = 0; node < spec.node_count; ++node) {
      for (const InputIndex source : graph[node]) actual_edges.emplace_back(node, source);
    }
    EXPECT_TRUE(actual_edges == expected_edges);
  }
}

TEST(Adjacency, WeightSumsAreIndependentOfThreadCountAndEdgeOrder) {
  test::GraphSpec spec =
      test::make_random_graph({.node_count = 50, .edge_count = 200'000, .feature_dimension = 0});
  for (size_t i = 0; i < spec.edges.size(); ++i) spec.weights.push_back(1e3F / (i + 1));
  const Adjacency expected = build_test_adjacency(spec);
  std::ranges::reverse(spec.edges);
  std::ranges::reverse(spec.weights);
  const int thread_count = get_thread_count();
  set_thread_count(1);
  EXPECT_EQ(copy_to_vector(build_test_adjacency(spec).weights), copy_to_vector(expected.weights));
  set_thread_count(thread_count);
}

}  // namespace shardsage
