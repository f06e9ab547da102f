#include <shardsage/base/groups.h>
#include <shardsage/base/parallel.h>
#include <shardsage/partition/coarsening/contract.h>
#include <shardsage/partition/initial/metis_partition.h>
#include <shardsage/partition/multilevel.h>
#include <shardsage/partition/refinement/balance.h>
#include <shardsage/partition/refinement/refine.h>

#include <optional>

namespace shardsage {
namespace {

// A cluster weighs at most 1 / kClustersPerPart of a part, so that METIS can balance the coarsest graph.
constexpr int64_t kClustersPerPart = 32;
// A cluster also weighs at most this multiple of the mean vertex weight, so that a large graph has
// intermediate levels to refine.
constexpr int64_t kMaxVerticesPerCluster = 4096;
// Each level has at most 1 / kEdgeReductionFactor of the edges of the next finer level, unless its mean
// degree is at most kSparseDegree.
constexpr int64_t kEdgeReductionFactor = 8;
constexpr int64_t kSparseDegree = 32;
constexpr int kMaxAttempts = 8;

int64_t count_vertices_and_edges(const WeightedGraph& graph) {
  return graph.row_count() + graph.entry_count();
}

// The best of up to kMaxAttempts METIS partitions; a smaller graph gets more attempts. Attempts alternate
// between all constraints and only the first: METIS finds a smaller edge cut with one constraint, but
// rebalancing the others afterwards can add more than that saves.
Partitioning compute_initial_partition(const WeightedGraph& graph, const MultilevelOptions& options) {
  if (options.part_count == 1)
    return {std::vector<Part>(graph.row_count()), make_identity_order(graph.row_count())};
  const int attempts =
      std::clamp<int64_t>(2 * options.max_metis_size / count_vertices_and_edges(graph), 1, kMaxAttempts);
  std::optional<std::pair<VertexWeight, int64_t>> best_score;
  Partitioning result{.order = make_identity_order(graph.row_count())};
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const MetisOptions metis{.part_count = options.part_count,
                             .constraint_count = attempt % 2 == 0 ? graph.constraint_count() : 1,
                             .seed = attempt};
    Assignment assignment(graph, options.part_count, partition_with_metis(graph, metis));
    balance_partition(assignment);
    const int64_t edge_cut = refine_partition(assignment);
    if (const std::pair score(assignment.compute_max_violation(), edge_cut);
        !best_score || score < *best_score) {
      best_score = score;
      result.parts.assign(assignment.parts().begin(), assignment.parts().end());
    }
  }
  return result;
}

std::vector<Vertex> order_by_cluster(const Clusters& clusters, std::span<const Vertex> cluster_order) {
  std::vector<Vertex> positions(clusters.count);
  for (Vertex i = 0; i < clusters.count; ++i) positions[cluster_order[i]] = i;
  return group_by_key(std::ssize(clusters.labels), clusters.count,
                      [&](int64_t vertex) { return positions[clusters.labels[vertex]]; })
      .indices;
}

std::vector<Part> project_and_refine(const WeightedGraph& graph, const Clusters& clusters,
                                     const Partitioning& coarse, int part_count) {
  if (part_count == 1) return std::vector<Part>(graph.row_count());
  BigArray<Part> parts(graph.row_count());
  std::ranges::transform(clusters.labels, parts.begin(),
                         [&](Vertex cluster) { return coarse.parts[cluster]; });
  Assignment assignment(graph, part_count, std::move(parts));
  balance_partition(assignment);
  refine_partition(assignment);
  return {assignment.parts().begin(), assignment.parts().end()};
}

Partitioning partition_coarse_graph(const WeightedGraph& graph, const Clusters& clusters,
                                    const MultilevelOptions& options) {
  const int64_t max_edge_count = std::max({graph.entry_count() / kEdgeReductionFactor,
                                           kSparseDegree * clusters.count, options.max_metis_size / 2});
  const CoarseGraph coarse = contract_clusters(graph, clusters, max_edge_count);
  // Coarsening has converged when the clusters are at their maximum weight and the graph barely shrinks.
  const bool stalled = count_vertices_and_edges(coarse.graph()) > 0.9 * count_vertices_and_edges(graph);
  return stalled ? compute_initial_partition(coarse.graph(), options)
                 : partition_multilevel(coarse.graph(), options);
}

}  // namespace

Partitioning partition_multilevel(const WeightedGraph& graph, const MultilevelOptions& options) {
  if (count_vertices_and_edges(graph) <= options.max_metis_size)
    return compute_initial_partition(graph, options);
  const double max_weight_fraction =
      std::min(1.0 / (kClustersPerPart * options.part_count),
               static_cast<double>(kMaxVerticesPerCluster) / graph.row_count());
  const Clusters clusters = find_clusters(graph, max_weight_fraction);
  const Partitioning coarse = partition_coarse_graph(graph, clusters, options);
  return {project_and_refine(graph, clusters, coarse, options.part_count),
          order_by_cluster(clusters, coarse.order)};
}

}  // namespace shardsage
