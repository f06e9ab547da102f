#include <shardsage/base/groups.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/partition/coarsening/contract.h>
#include <shardsage/partition/weight_accumulator.h>

namespace shardsage {
namespace {

// Far below METIS's 32-bit limit, because it is enforced only on an estimate of the total.
constexpr int64_t kMaxTotalEdgeWeight = 1 << 28;
constexpr int64_t kSampleCount = 512;
constexpr int64_t kTaskCount = 1024;
constexpr int kHistogramBins = 40;

class Contraction {
 public:
  Contraction(const WeightedGraph& fine, const Clusters& clusters)
      : fine_(fine),
        clusters_(clusters),
        members_(group_by_key(fine.row_count(), clusters.count,
                              [&](int64_t vertex) { return clusters.labels[vertex]; })),
        coarse_weights_(clusters.count, fine.constraint_count()),
        fine_indptr_(clusters.count + 1) {
    for (Vertex vertex = 0; vertex < fine.row_count(); ++vertex) {
      add_weight(coarse_weights_[clusters.labels[vertex]], fine.vertex_weights[vertex]);
      fine_indptr_[clusters.labels[vertex] + 1] += fine.degree(vertex);
    }
    std::partial_sum(fine_indptr_.begin(), fine_indptr_.end(), fine_indptr_.begin());
  }

  CoarseGraph run(int64_t max_edge_count) && {
    const int shift = estimate_weight_shift(max_edge_count);
    CoarseGraph coarse{{.indptr = std::vector<int64_t>(clusters_.count + 1)},
                       /*edge_weights=*/{},
                       std::move(coarse_weights_)};
    std::vector<RowChunk> chunks(kTaskCount);
    parallel_tasks(kTaskCount, [&](int64_t task) {
      WeightAccumulator accumulator;
      for (Vertex cluster = find_first_cluster(task), end = find_first_cluster(task + 1); cluster < end;
           ++cluster) {
        coarse.indptr[cluster + 1] = append_row(cluster, shift, accumulator, chunks[task]);
      }
    });
    std::partial_sum(coarse.indptr.begin(), coarse.indptr.end(), coarse.indptr.begin());
    coarse.indices = BigArray<Vertex>(coarse.indptr.back());
    coarse.edge_weights = BigArray<int32_t>(coarse.indptr.back());
    parallel_tasks(kTaskCount, [&](int64_t task) {
      const RowChunk chunk = std::move(chunks[task]);
      std::ranges::copy(chunk.neighbors, coarse.indices.begin() + coarse.indptr[find_first_cluster(task)]);
      std::ranges::copy(chunk.edge_weights,
                        coarse.edge_weights.begin() + coarse.indptr[find_first_cluster(task)]);
    });
    return coarse;
  }

 private:
  struct RowChunk {
    std::vector<Vertex> neighbors;
    std::vector<int32_t> edge_weights;
  };

  // Divides the clusters so that all tasks have about the same number of fine edges.
  Vertex find_first_cluster(int64_t task) const {
    return std::ranges::lower_bound(fine_indptr_, fine_.entry_count() * task / kTaskCount) -
           fine_indptr_.begin();
  }

  int64_t count_fine_edges(Vertex cluster) const { return fine_indptr_[cluster + 1] - fine_indptr_[cluster]; }

  void accumulate_cluster_edges(Vertex cluster, WeightAccumulator& accumulator) const {
    accumulator.reset(std::min(count_fine_edges(cluster), clusters_.count));
    const int64_t end = members_.indptr[cluster + 1];
    for (int64_t position = members_.indptr[cluster]; position < end; ++position) {
      fine_.prefetch(members_.indices, position);
      accumulator.add_edges(fine_, members_.indices[position], clusters_.labels.data());
    }
  }

  int64_t append_row(Vertex cluster, int shift, WeightAccumulator& accumulator, RowChunk& chunk) const {
    accumulate_cluster_edges(cluster, accumulator);
    const size_t start = chunk.neighbors.size();
    for (size_t i = 0; i < accumulator.size(); ++i) {
      // The key is symmetric, so that both directions of an edge are rounded to the same weight.
      const auto [low, high] = std::minmax(cluster, accumulator[i].label);
      const RandomKey key(uint64_t(low) << 32 | high);
      const int64_t weight = (accumulator[i].weight + key.uniform_int(int64_t{1} << shift)) >> shift;
      if (weight == 0) continue;
      chunk.neighbors.push_back(accumulator[i].label);
      chunk.edge_weights.push_back(weight);
    }
    return chunk.neighbors.size() - start;
  }

  // The smallest right shift of the edge weights that satisfies `max_edge_count` and kMaxTotalEdgeWeight. It
  // is estimated from the clusters that contain kSampleCount evenly spaced fine edges.
  int estimate_weight_shift(int64_t max_edge_count) const {
    if (fine_.entry_count() == 0) return 0;
    std::vector<Vertex> sample;
    std::vector<int> sample_counts;
    for (int64_t i = 0; i < kSampleCount; ++i) {
      const int64_t edge = fine_.entry_count() * i / kSampleCount;
      const Vertex cluster = std::ranges::upper_bound(fine_indptr_, edge) - fine_indptr_.begin() - 1;
      if (sample.empty() || sample.back() != cluster) {
        sample.push_back(cluster);
        sample_counts.push_back(0);
      }
      ++sample_counts.back();
    }
    // For each sampled cluster, binned by bit_width(weight - 1): the coarse edge count and the total weight.
    std::vector<std::array<std::array<double, 2>, kHistogramBins>> histograms(sample.size());
    parallel_tasks(std::ssize(sample), [&](int64_t i) {
      WeightAccumulator accumulator;
      accumulate_cluster_edges(sample[i], accumulator);
      const double sample_scale =
          1.0 * sample_counts[i] * fine_.entry_count() / kSampleCount / count_fine_edges(sample[i]);
      for (size_t entry = 0; entry < accumulator.size(); ++entry) {
        auto& [count, weight] = histograms[i][std::bit_width<uint64_t>(accumulator[entry].weight - 1)];
        count += sample_scale;
        weight += sample_scale * accumulator[entry].weight;
      }
    });
    for (int shift = 0;; ++shift) {
      double edge_count = 0;
      double total_weight = 0;
      for (const auto& histogram : histograms) {
        for (int bin = 0; bin < kHistogramBins; ++bin) {
          const double weight = histogram[bin][1] / (int64_t{1} << shift);
          edge_count += bin > shift ? histogram[bin][0] : weight;
          total_weight += weight;
        }
      }
      if (edge_count <= max_edge_count && total_weight <= kMaxTotalEdgeWeight) return shift;
    }
  }

  const WeightedGraph& fine_;
  const Clusters& clusters_;
  Groups<Vertex> members_;
  VertexWeights coarse_weights_;
  // The exclusive prefix sum of the clusters' fine edge counts.
  std::vector<int64_t> fine_indptr_;
};

}  // namespace

CoarseGraph contract_clusters(const WeightedGraph& fine, const Clusters& clusters, int64_t max_edge_count) {
  return Contraction(fine, clusters).run(max_edge_count);
}

}  // namespace shardsage
