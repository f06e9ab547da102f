#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/partition/coarsening/contract.h>
#include <shardsage/partition/initial/metis_partition.h>
#include <shardsage/partition/multilevel.h>
#include <shardsage/partition/output/report.h>
#include <shardsage/partition/partition.h>
#include <shardsage/store/adjacency.h>

#include <cmath>
#include <map>

#include "support/expect.h"
#include "support/graphs.h"
#include "support/scratch.h"

namespace shardsage {
namespace {

using test::GraphSpec;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

enum Constraint : uint8_t { kNodes, kEdges, kTrainingNodes };

struct PartitionResult {
  PartitionReport report;
  std::vector<VertexWeight> part_weights;

  // Whether each part's weight is within 5% of the mean, or is the floor or the ceiling of the mean.
  bool is_balanced(Constraint constraint) const {
    double total = 0;
    for (const VertexWeight& weight : part_weights) total += weight[constraint];
    const double mean = total / part_weights.size();
    return std::ranges::all_of(part_weights, [&](const VertexWeight& weight) {
      const double distance = std::abs(weight[constraint] - mean);
      return distance < 1 || distance <= 0.05 * mean + 1e-9;
    });
  }
  bool is_balanced() const {
    return is_balanced(kNodes) && is_balanced(kEdges) && is_balanced(kTrainingNodes);
  }
};

PartitionResult partition_spec(const GraphSpec& spec, int parts) {
  const test::ScratchDirectory directory;
  PartitionReport report = partition(test::to_dataset(spec), directory / "store", {.parts = parts});
  return {std::move(report), compute_part_weights(Store(directory / "store"))};
}

GraphSpec mark_all_training(GraphSpec spec) {
  spec.classes.assign(spec.node_count, 0);
  spec.splits.assign(spec.node_count, Split::train);
  return spec;
}

GraphSpec make_grid(int rows, int columns) {
  GraphSpec spec{.node_count = rows * columns};
  for (InputIndex node = 0; node < spec.node_count; ++node) {
    if ((node + 1) % columns != 0) spec.edges.emplace_back(node, node + 1);
    if (node + columns < spec.node_count) spec.edges.emplace_back(node, node + columns);
  }
  return mark_all_training(spec);
}

GraphSpec make_star(int node_count) {
  GraphSpec spec{.node_count = node_count};
  for (InputIndex leaf = 1; leaf < node_count; ++leaf) spec.edges.emplace_back(0, leaf);
  return mark_all_training(spec);
}

// Node i is in community i % community_count. With `mixing_probability`, an edge's destination is sampled
// from all communities.
GraphSpec make_planted_partition(int node_count, int community_count, double mixing_probability) {
  GraphSpec spec{.node_count = node_count};
  for (int edge = 0; edge < 6 * node_count; ++edge) {
    const RandomKey key(edge);
    const InputIndex source = key.derive(0).uniform_int(node_count);
    const int32_t destination = key.derive(1).uniform_int(node_count);
    spec.edges.emplace_back(source,
                            key.uniform_real() < mixing_probability
                                ? destination
                                : destination - destination % community_count + source % community_count);
  }
  return mark_all_training(spec);
}

// Owns the arrays of a WeightedGraph.
class TestGraph {
 public:
  explicit TestGraph(const GraphSpec& spec)
      : adjacency_(build_adjacency(spec.node_count, test::to_dataset(spec).edges, false)),
        vertex_weights_(spec.node_count, 3) {
    for (InputIndex node = 0; node < spec.node_count; ++node) {
      add_weight(vertex_weights_[node],
                 VertexWeight{1, adjacency_.degree(node), spec.splits[node] == Split::train ? 1 : 0});
    }
  }

  WeightedGraph graph() const { return WeightedGraph::from_adjacency(adjacency_, vertex_weights_); }

  // The low max_metis_size forces coarsening of a small graph.
  Partitioning run_multilevel(int part_count) const {
    return partition_multilevel(graph(), {.part_count = part_count, .max_metis_size = 4000});
  }

  int64_t count_cut_edges(std::span<const Part> parts) const {
    int64_t directed_cut = 0;
    for (InputIndex node = 0; node < adjacency_.row_count(); ++node) {
      for (const InputIndex neighbor : adjacency_[node]) directed_cut += parts[node] != parts[neighbor];
    }
    return directed_cut / 2;
  }

  PartitionResult compute_result(const Partitioning& partitioning, int part_count) const {
    PartitionResult result{.part_weights = std::vector<VertexWeight>(part_count, VertexWeight(3))};
    for (int64_t node = 0; node < adjacency_.row_count(); ++node)
      add_weight(result.part_weights[partitioning.parts[node]], vertex_weights_[node]);
    return result;
  }

 private:
  Adjacency adjacency_;
  VertexWeights vertex_weights_;
};

}  // namespace

TEST(Partition, DuplicateEdgesSelfLoopsAndDirectionDoNotChangeEdgeCut) {
  const GraphSpec clean = make_grid(8, 32);
  GraphSpec with_duplicates = clean;
  for (const auto& [source, destination] : clean.edges) {
    with_duplicates.edges.insert(with_duplicates.edges.end(),
                                 {{source, destination}, {destination, source}, {destination, destination}});
  }
  GraphSpec directed_spec = clean;
  directed_spec.directed = true;
  for (const GraphSpec& spec : {clean, with_duplicates, directed_spec}) {
    const PartitionResult result = partition_spec(spec, 2);
    EXPECT_EQ(result.report.manifest.cut_edge_count, 8);
    EXPECT_TRUE(result.is_balanced());
  }
}

TEST(Partition, SinglePartHasZeroEdgeCut) {
  EXPECT_THAT(partition_spec(make_grid(3, 3), 1).report.lines,
              testing::ElementsAre("1 part, cut 0.00% (0 of 12 edges)"));
}

TEST(Partition, RejectsMorePartsThanNodes) {
  EXPECT_THAT([] { partition_spec(make_grid(2, 2), 5); }, test::fails_with("5 parts", "4 nodes"));
  EXPECT_THAT([] { partition_spec({}, 1); }, test::fails_with("no nodes"));
}

TEST(Partition, BalancesGraphWithoutEdges) {
  GraphSpec spec = mark_all_training({.node_count = 100});
  std::fill(spec.splits.begin() + 16, spec.splits.end(), Split::test);
  EXPECT_TRUE(partition_spec(spec, 8).is_balanced());
}

TEST(Partition, StarHasNoEmptyPartAndReportsViolatedConstraint) {
  for (const int node_count : {8, 9, 40, 1000}) {
    const PartitionResult result = partition_spec(make_star(node_count), 8);
    EXPECT_TRUE(result.is_balanced(kNodes) && result.is_balanced(kTrainingNodes)) << node_count;
    EXPECT_THAT(result.report.lines, Contains(HasSubstr("missed: edges")));
  }
}

TEST(Partition, DoesNotCutSmallComponents) {
  GraphSpec spec{.node_count = 1200};
  for (InputIndex node = 0; node < spec.node_count; ++node)
    spec.edges.emplace_back(node, node - node % 3 + (node + 1) % 3);
  const PartitionResult result = partition_spec(mark_all_training(spec), 8);
  EXPECT_TRUE(result.is_balanced());
  EXPECT_EQ(result.report.manifest.cut_edge_count, 0);
}

TEST(Partition, BalancesClusteredTrainingNodes) {
  GraphSpec spec = make_grid(40, 40);
  for (InputIndex node = 0; node < spec.node_count; ++node) {
    if (node / 40 >= 10 || node % 40 >= 10) spec.splits[node] = Split::test;
  }
  const PartitionResult result = partition_spec(spec, 4);
  EXPECT_TRUE(result.is_balanced());
  EXPECT_THAT(result.report.lines, Not(Contains(HasSubstr("missed"))));
  EXPECT_LT(result.report.manifest.cut_edge_count, 150);
}

TEST(Partition, BalancesDenseCore) {
  GraphSpec spec = make_grid(30, 30);
  for (InputIndex a = 0; a < 90; ++a) {
    for (InputIndex b = 0; b < a; ++b) spec.edges.emplace_back(a, b);
  }
  EXPECT_TRUE(partition_spec(spec, 8).is_balanced());
}

TEST(Partition, AlwaysBalancesNodesWithoutMetisOutput) {
  EXPECT_TRUE(rc::check([](uint64_t seed, bool directed) {
    const int node_count = *rc::gen::resize(100, rc::gen::inRange(1, 300));
    const int parts = *rc::gen::inRange(0, node_count) + 1;
    const GraphSpec spec = test::make_random_graph({.node_count = node_count,
                                                    .edge_count = *rc::gen::inRange(0, 4 * node_count),
                                                    .directed = directed,
                                                    .seed = seed});
    testing::internal::CaptureStdout();
    const PartitionResult result = partition_spec(spec, parts);
    RC_ASSERT(testing::internal::GetCapturedStdout().empty());
    RC_ASSERT(result.is_balanced(kNodes));
  }));
}

TEST(Partition, BalancesAllConstraintsOnSkewedGraphs) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const int parts = 2 + seed % 7;
    const GraphSpec spec =
        test::make_random_graph({.node_count = 20 * parts, .edge_count = 60 * parts, .seed = seed});
    EXPECT_TRUE(partition_spec(spec, parts).is_balanced()) << "seed " << seed;
  }
}

TEST(Multilevel, FindsPlantedCommunities) {
  const TestGraph input(make_planted_partition(8000, 16, 0.1));
  std::vector<Part> planted_parts(8000);
  for (InputIndex node = 0; node < 8000; ++node) planted_parts[node] = node % 4;
  const Partitioning partitioning = input.run_multilevel(4);
  EXPECT_LE(input.count_cut_edges(partitioning.parts), 1.02 * input.count_cut_edges(planted_parts));
  EXPECT_TRUE(input.compute_result(partitioning, 4).is_balanced());
}

TEST(Multilevel, EdgeCutIsWithinTenPercentOfMetis) {
  for (const GraphSpec& spec :
       {make_grid(100, 100), make_grid(1, 20000), make_planted_partition(6000, 1, 1)}) {
    const TestGraph input(spec);
    const Partitioning partitioning = input.run_multilevel(8);
    EXPECT_LE(input.count_cut_edges(partitioning.parts),
              1.1 * input.count_cut_edges(partition_with_metis(input.graph(), {.part_count = 8})));
    EXPECT_TRUE(input.compute_result(partitioning, 8).is_balanced());
  }
}

TEST(Multilevel, CoarsensStarsAndIsolatedVertices) {
  for (const GraphSpec& spec : {make_star(30000), mark_all_training({.node_count = 30000})}) {
    const TestGraph input(spec);
    EXPECT_LT(find_clusters(input.graph(), 0.01).count, 300);
    EXPECT_TRUE(input.compute_result(input.run_multilevel(8), 8).is_balanced(kNodes));
  }
}

TEST(Multilevel, IsIndependentOfThreadCount) {
  const TestGraph input(
      test::make_random_graph({.node_count = 60000, .edge_count = 200000, .feature_dimension = 0}));
  const int thread_count = get_thread_count();
  set_thread_count(1);
  const Partitioning serial = input.run_multilevel(5);
  set_thread_count(3);
  const Partitioning parallel = input.run_multilevel(5);
  set_thread_count(thread_count);
  EXPECT_EQ(serial.parts, parallel.parts);
  EXPECT_EQ(serial.order, parallel.order);
}

TEST(Multilevel, OrdersSinglePartByCluster) {
  const Partitioning partitioning = TestGraph(make_planted_partition(8000, 100, 0.1)).run_multilevel(1);
  int same_community_pairs = 0;
  for (size_t i = 1; i < partitioning.order.size(); ++i)
    same_community_pairs += partitioning.order[i] % 100 == partitioning.order[i - 1] % 100;
  EXPECT_GT(same_community_pairs, 7000);
}

TEST(Multilevel, SparsifiedContractionIsSymmetricAndWithinEdgeLimit) {
  const TestGraph input(make_planted_partition(6000, 1, 1));
  const CoarseGraph coarse = contract_clusters(input.graph(), find_clusters(input.graph(), 0.002), 8000);
  const WeightedGraph graph = coarse.graph();
  EXPECT_THAT(graph.entry_count(), testing::AllOf(testing::Gt(3000), testing::Lt(9000)));
  EXPECT_EQ(graph.sum_vertex_weights(), input.graph().sum_vertex_weights());
  std::map<std::pair<Vertex, Vertex>, int32_t> forward;
  std::map<std::pair<Vertex, Vertex>, int32_t> backward;
  for (Vertex vertex = 0; vertex < graph.row_count(); ++vertex) {
    for (int64_t edge = graph.indptr[vertex]; edge < graph.indptr[vertex + 1]; ++edge) {
      forward[{vertex, graph.indices[edge]}] = backward[{graph.indices[edge], vertex}] =
          graph.edge_weights[edge];
    }
  }
  EXPECT_EQ(std::ssize(forward), graph.entry_count());
  EXPECT_EQ(forward, backward);
}

}  // namespace shardsage
