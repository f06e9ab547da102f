// Size-constrained label propagation: each vertex joins the cluster that contains most of its neighbors.
// Vertices are processed in fixed batches. A batch selects its target clusters in parallel, from the labels
// that earlier batches produced, and its moves are then applied sequentially, so the result does not depend
// on the thread count.
#include <shardsage/base/groups.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/partition/coarsening/cluster.h>
#include <shardsage/partition/weight_accumulator.h>

namespace shardsage {
namespace {

constexpr int kRounds = 4;
// In a graph without edge weights, a sample of this many neighbors suffices to select a cluster.
constexpr int64_t kSampledEdges = 32;
constexpr int kBatchesPerDegreeClass = 16;
constexpr int kDegreeClasses = 32;
constexpr double kSizeScale = 0x1p44;
constexpr size_t kPrefetchDistance = 16;
constexpr Vertex kNoCluster = -1;

// Reduces each vertex weight to a scalar size: the vertex's largest fraction of any constraint's total, in
// fixed point with 1 = kSizeScale.
BigArray<int64_t> compute_vertex_sizes(const WeightedGraph& graph) {
  const VertexWeight total = graph.sum_vertex_weights();
  BigArray<int64_t> sizes(graph.row_count());
  parallel_for(graph.row_count(), 1 << 16, [&](int64_t begin, int64_t end) {
    for (int64_t vertex = begin; vertex < end; ++vertex) {
      for (int constraint = 0; constraint < graph.constraint_count(); ++constraint) {
        const double fraction =
            graph.vertex_weights[vertex][constraint] / std::max<double>(total[constraint], 1);
        sizes[vertex] = std::max<int64_t>(sizes[vertex], fraction * kSizeScale);
      }
    }
  });
  return sizes;
}

// Low-degree vertices come first, so that they join the hubs' clusters before the hubs merge with each other.
Groups<Vertex> make_degree_batches(const WeightedGraph& graph) {
  return group_by_key(graph.row_count(), kDegreeClasses * kBatchesPerDegreeClass, [&](int64_t vertex) {
    return std::bit_width<uint64_t>(graph.degree(vertex)) * kBatchesPerDegreeClass +
           RandomKey(vertex).uniform_int(kBatchesPerDegreeClass);
  });
}

// The entry of maximum weight whose cluster satisfies `is_allowed`, or an entry of weight 0 if there is none.
// `tie_breaker` is a random multiplier that orders equal weights.
template <class Predicate>
WeightAccumulator::Entry find_best_cluster(const WeightAccumulator& accumulator, uint64_t tie_breaker,
                                           const Predicate& is_allowed) {
  constexpr int kTieBits = 16;
  int64_t best_score = 0;
  Vertex cluster = kNoCluster;
  for (size_t i = 0; i < accumulator.size(); ++i) {
    const auto [label, weight] = accumulator[i];
    const int64_t score =
        weight << kTieBits | static_cast<int64_t>((label + 1) * tie_breaker >> (64 - kTieBits));
    if (!is_allowed(label)) continue;
    cluster ^= (cluster ^ label) & -int{score > best_score};  // branchless: the condition is unpredictable
    best_score = std::max(best_score, score);
  }
  return {cluster, best_score >> kTieBits};
}

class LabelPropagation {
 public:
  LabelPropagation(const WeightedGraph& graph, double max_weight_fraction)
      : graph_(graph),
        max_cluster_size_(max_weight_fraction * kSizeScale),
        sizes_(compute_vertex_sizes(graph)),
        cluster_sizes_(graph.row_count()),
        peak_cluster_size_(std::ranges::max(sizes_)),
        labels_(graph.row_count()),
        converged_(graph.row_count()) {
    std::ranges::copy(sizes_, cluster_sizes_.begin());
    std::iota(labels_.begin(), labels_.end(), 0);
  }

  Clusters run() && {
    const Groups<Vertex> batches = make_degree_batches(graph_);
    for (int round = 0; round < kRounds; ++round) {
      for (int64_t batch = 0; batch < batches.row_count(); ++batch) process_batch(batches[batch], round);
    }
    merge_singleton_clusters();
    return compact_labels();
  }

 private:
  void process_batch(std::span<const Vertex> batch, int round) {
    active_vertices_.clear();
    std::ranges::copy_if(batch, std::back_inserter(active_vertices_),
                         [&](Vertex vertex) { return !converged_[vertex]; });
    if (active_vertices_.empty()) return;
    target_clusters_.resize(active_vertices_.size());
    const int64_t grain = std::clamp<int64_t>((1 << 16) / (graph_.degree(active_vertices_[0]) + 1), 16, 1024);
    parallel_for(std::ssize(active_vertices_), grain, [&](int64_t begin, int64_t end) {
      WeightAccumulator accumulator;
      for (int64_t i = begin; i < end; ++i) {
        graph_.prefetch(active_vertices_, i);
        if (i + 2 < end) prefetch_labels(active_vertices_[i + 2]);
        target_clusters_[i] = select_cluster(active_vertices_[i], round, accumulator);
      }
    });
    for (size_t i = 0; i < active_vertices_.size(); ++i) {
      if (i + kPrefetchDistance < active_vertices_.size())
        prefetch_move(active_vertices_[i + kPrefetchDistance], target_clusters_[i + kPrefetchDistance]);
      if (target_clusters_[i] != kNoCluster && !try_join_cluster(active_vertices_[i], target_clusters_[i]))
        converged_[active_vertices_[i]] = false;
    }
  }

  // Only every stride-th edge of `vertex` is scanned.
  int64_t get_edge_stride(Vertex vertex) const {
    return graph_.edge_weights.empty() ? std::max<int64_t>(ceil_div(graph_.degree(vertex), kSampledEdges), 1)
                                       : 1;
  }

  // Must be inlined: the compiler otherwise removes the call as having no side effects.
  [[gnu::always_inline]] void prefetch_labels(Vertex vertex) const {
    const std::span<const Vertex> row = graph_[vertex];
    for (size_t i = 0, step = get_edge_stride(vertex); i < row.size(); i += step)
      __builtin_prefetch(&labels_[row[i]]);
  }

  Vertex select_cluster(Vertex vertex, int round, WeightAccumulator& accumulator) {
    accumulator.reset(graph_.edge_weights.empty() ? kSampledEdges : graph_.degree(vertex));
    const int64_t internal_weight =
        accumulator.add_edges(graph_, vertex, labels_.data(), get_edge_stride(vertex));
    const uint64_t tie_breaker = RandomKey(round).derive(vertex).bits() | 1;
    WeightAccumulator::Entry best = find_best_cluster(accumulator, tie_breaker, [](Vertex) { return true; });
    // Reading a cluster's size is a cache miss, so it is skipped unless max_cluster_size_ could be exceeded.
    if (best.weight > internal_weight && peak_cluster_size_ > max_cluster_size_ / 2 &&
        !fits_in_cluster(vertex, best.label)) {
      best = find_best_cluster(accumulator, tie_breaker,
                               [&](Vertex cluster) { return fits_in_cluster(vertex, cluster); });
    }
    // A vertex whose cluster holds the majority of its edge weight rarely moves again, so later rounds skip
    // it.
    converged_[vertex] =
        round > 0 && 2 * std::max(best.weight, internal_weight) > internal_weight + accumulator.total();
    return best.weight > internal_weight ? best.label : kNoCluster;
  }

  bool fits_in_cluster(Vertex vertex, Vertex cluster) const {
    return cluster_sizes_[cluster] + sizes_[vertex] <= max_cluster_size_;
  }

  void prefetch_move(Vertex vertex, Vertex cluster) const {
    __builtin_prefetch(&sizes_[vertex]);
    __builtin_prefetch(&cluster_sizes_[labels_[vertex]]);
    __builtin_prefetch(&cluster_sizes_[std::max(cluster, 0)]);
  }

  bool try_join_cluster(Vertex vertex, Vertex cluster) {
    if (!fits_in_cluster(vertex, cluster)) return false;
    cluster_sizes_[labels_[vertex]] -= sizes_[vertex];
    cluster_sizes_[cluster] += sizes_[vertex];
    peak_cluster_size_ = std::max(peak_cluster_size_, cluster_sizes_[cluster]);
    labels_[vertex] = cluster;
    return true;
  }

  // The cluster of the neighbor across the maximum-weight edge of `vertex`, or row_count() if it is isolated.
  Vertex find_favored_cluster(Vertex vertex) const {
    Vertex cluster = graph_.row_count();
    int32_t max_edge_weight = 0;
    for (int64_t edge = graph_.indptr[vertex]; edge < graph_.indptr[vertex + 1]; ++edge) {
      if (graph_.edge_weight(edge) <= max_edge_weight || graph_.indices[edge] == vertex) continue;
      max_edge_weight = graph_.edge_weight(edge);
      cluster = labels_[graph_.indices[edge]];
    }
    return cluster;
  }

  // Two-hop clustering. Isolated vertices, and the leaves of a hub whose cluster is full, would otherwise
  // never be contracted, so singletons with the same favored cluster are merged with each other.
  void merge_singleton_clusters() {
    std::vector<Vertex> two_hop_clusters(graph_.row_count() + 1, kNoCluster);
    for (Vertex vertex = 0; vertex < graph_.row_count(); ++vertex) {
      if (cluster_sizes_[labels_[vertex]] != sizes_[vertex]) continue;
      const Vertex favored = find_favored_cluster(vertex);
      if (favored < graph_.row_count() && try_join_cluster(vertex, favored)) continue;
      if (two_hop_clusters[favored] == kNoCluster || !try_join_cluster(vertex, two_hop_clusters[favored]))
        two_hop_clusters[favored] = labels_[vertex];
    }
  }

  Clusters compact_labels() {
    std::vector<Vertex> compact_ids(graph_.row_count(), kNoCluster);
    Vertex count = 0;
    for (Vertex& label : labels_) {
      if (compact_ids[label] == kNoCluster) compact_ids[label] = count++;
      label = compact_ids[label];
    }
    return {count, std::move(labels_)};
  }

  const WeightedGraph& graph_;
  int64_t max_cluster_size_;
  BigArray<int64_t> sizes_;
  BigArray<int64_t> cluster_sizes_;
  // The maximum that any element of cluster_sizes_ has reached.
  int64_t peak_cluster_size_;
  BigArray<Vertex> labels_;
  BigArray<bool> converged_;
  std::vector<Vertex> active_vertices_;
  std::vector<Vertex> target_clusters_;
};

}  // namespace

Clusters find_clusters(const WeightedGraph& graph, double max_weight_fraction) {
  return LabelPropagation(graph, max_weight_fraction).run();
}

}  // namespace shardsage
