// Builds the CSR in two passes, because scattering edges directly to their rows would miss the cache on every
// edge. Edges are first distributed to buckets of consecutive rows, few enough that every bucket's write
// position stays in cache. Each bucket is then sorted independently.
#include <hwy/contrib/sort/vqsort.h>
#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/store/adjacency.h>
#include <shardsage/store/weight_sums.h>

#include <atomic>
#include <bit>
#include <numeric>

namespace shardsage {
namespace {

constexpr int64_t kEdgesPerRead = 1 << 15;
constexpr int64_t kEdgesPerBucket = 1 << 17;
constexpr int64_t kMaxBuckets = 1 << 11;
// A 16-bit tag holds an edge's row within its bucket, followed by one bit that is set for a reverse edge
// added by symmetrization.
constexpr int kMaxRowBits = 15;

// The key orders edges by source, then input edges before added reverse edges, then by weight. This fixes the
// order in which duplicate weights are summed.
uint64_t make_weighted_key(InputIndex source, bool is_reverse, float weight) {
  return uint64_t(source) << 33 | uint64_t(is_reverse) << 32 | std::bit_cast<uint32_t>(weight);
}

class AdjacencyBuilder {
 public:
  AdjacencyBuilder(int64_t node_count, const EdgeList& edges, bool directed)
      : node_count_(node_count), edges_(edges) {
    graph_.directed = directed;
    const int64_t target_bucket_count =
        std::clamp<int64_t>(2 * edges.count / kEdgesPerBucket, 1, kMaxBuckets);
    row_bits_ = std::min<int>(kMaxRowBits, std::bit_width<uint64_t>(node_count / target_bucket_count));
    bucket_count_ = ceil_div(node_count, int64_t{1} << row_bits_);
    chunk_count_ = std::min<int64_t>(ceil_div(edges.count, kEdgesPerRead), 4 * get_thread_count());
  }

  Adjacency build() && {
    fill_buckets();
    graph_.indptr.resize(node_count_ + 1);
    parallel_tasks(bucket_count_, [&](int64_t bucket) {
      edges_.weighted ? sort_bucket<uint64_t>(bucket) : sort_bucket<uint32_t>(bucket);
    });
    std::partial_sum(graph_.indptr.begin(), graph_.indptr.end(), graph_.indptr.begin());
    compact_buckets(graph_.indices);
    if (edges_.weighted) compact_buckets(graph_.weights);
    if (edges_.weighted && !has_unmirrored_edge_) halve_weights();
    graph_.self_loop_count = self_loop_count_;
    return std::move(graph_);
  }

 private:
  // Calls visit(source, destination, is_reverse, weight) for each directed edge of one chunk of the edge
  // list.
  template <class Visit>
  void read_edge_chunk(int64_t chunk, const Visit& visit) const {
    std::vector<InputIndex> sources(kEdgesPerRead);
    std::vector<InputIndex> destinations(kEdgesPerRead);
    std::vector<float> weights(kEdgesPerRead);
    const bool add_reverse_edges = !graph_.directed && !edges_.symmetric;
    const int64_t end = edges_.count * (chunk + 1) / chunk_count_;
    for (int64_t begin = edges_.count * chunk / chunk_count_; begin < end; begin += kEdgesPerRead) {
      const size_t count = std::min(kEdgesPerRead, end - begin);
      edges_.read(begin, {{sources.data(), count},
                          {destinations.data(), count},
                          {weights.data(), edges_.weighted ? count : 0}});
      for (size_t i = 0; i < count; ++i) {
        visit(sources[i], destinations[i], false, weights[i]);
        if (add_reverse_edges && sources[i] != destinations[i])
          visit(destinations[i], sources[i], true, weights[i]);
      }
    }
  }

  // Fills bucket_starts_, and returns the first write position of each chunk in each bucket, indexed
  // [chunk][bucket].
  std::vector<std::vector<int64_t>> compute_bucket_cursors() {
    std::vector<std::vector<int64_t>> cursors(chunk_count_, std::vector<int64_t>(bucket_count_));
    parallel_tasks(chunk_count_, [&](int64_t chunk) {
      read_edge_chunk(chunk, [counts = cursors[chunk].data(), bits = row_bits_](
                                 InputIndex, InputIndex row, bool, float) { ++counts[row >> bits]; });
    });
    bucket_starts_.assign(1, 0);
    for (int64_t bucket = 0; bucket < bucket_count_; ++bucket) {
      int64_t next = bucket_starts_.back();
      for (std::vector<int64_t>& chunk_cursors : cursors) next += std::exchange(chunk_cursors[bucket], next);
      bucket_starts_.push_back(next);
    }
    return cursors;
  }

  void fill_buckets() {
    std::vector<std::vector<int64_t>> cursors = compute_bucket_cursors();
    graph_.indices = BigArray<InputIndex>(bucket_starts_.back());
    tags_ = BigArray<uint16_t>(bucket_starts_.back());
    if (edges_.weighted) graph_.weights = BigArray<float>(bucket_starts_.back());
    parallel_tasks(chunk_count_, [&](int64_t chunk) {
      read_edge_chunk(chunk, [next = cursors[chunk].data(), bits = row_bits_, sources = graph_.indices.data(),
                              tags = tags_.data(), weights = graph_.weights.data()](
                                 InputIndex source, InputIndex row, bool is_reverse, float weight) {
        const int64_t position = next[row >> bits]++;
        sources[position] = source;
        tags[position] = (row & ((1 << bits) - 1)) << 1 | int{is_reverse};
        if (weights != nullptr) weights[position] = weight;
      });
    });
  }

  // Sorts and deduplicates the rows of `bucket`, packs them at its start, and stores the length of row r in
  // indptr[r + 1].
  template <class Key>
  void sort_bucket(int64_t bucket) {
    const int64_t first_row = bucket << row_bits_;
    const int64_t row_count = std::min(node_count_ - first_row, int64_t{1} << row_bits_);
    const int64_t begin = bucket_starts_[bucket];
    const int64_t end = bucket_starts_[bucket + 1];
    std::vector<int64_t> row_starts(row_count + 2);
    for (int64_t edge = begin; edge < end; ++edge) ++row_starts[(tags_[edge] >> 1) + 2];
    std::partial_sum(row_starts.begin(), row_starts.end(), row_starts.begin());
    const auto keys = std::make_unique_for_overwrite<Key[]>(end - begin);
    for (int64_t edge = begin; edge < end; ++edge) {
      Key& key = keys[row_starts[(tags_[edge] >> 1) + 1]++];
      if constexpr (sizeof(Key) == sizeof(InputIndex)) {
        key = graph_.indices[edge];
      } else {
        key = make_weighted_key(graph_.indices[edge], (tags_[edge] & 1) != 0, graph_.weights[edge]);
      }
    }
    int64_t position = begin;
    int64_t self_loop_count = 0;
    for (int64_t row = 0; row < row_count; ++row) {
      const std::span<Key> row_keys(keys.get() + row_starts[row], keys.get() + row_starts[row + 1]);
      hwy::VQSort(row_keys.data(), row_keys.size(), hwy::SortAscending());
      const int64_t unique_count = merge_duplicates(first_row + row, row_keys, position);
      for (const InputIndex source : graph_.indices.subspan(position, unique_count))
        self_loop_count += source == first_row + row;
      graph_.indptr[first_row + row + 1] = unique_count;
      position += unique_count;
    }
    self_loop_count_ += self_loop_count;
  }

  int64_t merge_duplicates(InputIndex /*row*/, std::span<const uint32_t> sorted_keys, int64_t position) {
    InputIndex* out = graph_.indices.data() + position;
    return std::unique_copy(sorted_keys.begin(), sorted_keys.end(), out) - out;
  }

  int64_t merge_duplicates(InputIndex row, std::span<const uint64_t> sorted_keys, int64_t position) {
    int64_t unique_count = 0;
    for (size_t i = 0; i < sorted_keys.size(); ++unique_count) {
      const InputIndex source = sorted_keys[i] >> 33;
      WeightSums sums;
      for (; i < sorted_keys.size() && static_cast<int32_t>(sorted_keys[i] >> 33) == source; ++i)
        sums.add_weight((sorted_keys[i] >> 32 & 1) != 0,
                        std::bit_cast<float>(static_cast<uint32_t>(sorted_keys[i])));
      if (!has_unmirrored_edge_ && source != row && !sums.is_mirrored()) has_unmirrored_edge_ = true;
      graph_.indices[position + unique_count] = source;
      graph_.weights[position + unique_count] = sums.compute_total();
    }
    return unique_count;
  }

  void halve_weights() {
    parallel_for(node_count_, kEdgesPerRead, [&](int64_t begin, int64_t end) {
      for (InputIndex node = begin; node < end; ++node) {
        for (int64_t edge = graph_.indptr[node]; edge < graph_.indptr[node + 1]; ++edge) {
          if (graph_.indices[edge] != node) graph_.weights[edge] /= 2;
        }
      }
    });
  }

  // Removes the unused space that deduplication leaves at the end of each bucket.
  template <class T>
  void compact_buckets(BigArray<T>& values) const {
    for (int64_t bucket = 0; bucket < bucket_count_; ++bucket) {
      const int64_t begin = graph_.indptr[bucket << row_bits_];
      const int64_t end = graph_.indptr[std::min(node_count_, (bucket + 1) << row_bits_)];
      if (begin == bucket_starts_[bucket]) continue;
      std::ranges::copy(values.subspan(bucket_starts_[bucket], end - begin), values.begin() + begin);
    }
    values.shrink(graph_.entry_count());
  }

  int64_t node_count_;
  const EdgeList& edges_;
  int row_bits_;
  int64_t bucket_count_;
  int64_t chunk_count_;
  std::vector<int64_t> bucket_starts_;
  BigArray<uint16_t> tags_;
  std::atomic<int64_t> self_loop_count_ = 0;
  std::atomic<bool> has_unmirrored_edge_ = false;
  Adjacency graph_;
};

}  // namespace

Adjacency build_adjacency(int64_t node_count, const EdgeList& edges, bool directed) {
  require(node_count <= kMaxNodes, "the graph has {} nodes, and the limit is {}", node_count, kMaxNodes);
  return AdjacencyBuilder(node_count, edges, directed).build();
}

std::vector<int32_t> compute_out_degrees(const Adjacency& graph) {
  std::vector<int32_t> degrees(graph.row_count());
  for (InputIndex node = 0; node < graph.row_count(); ++node) {
    if (graph.directed) {
      for (const InputIndex source : graph[node]) degrees[source] += source != node;
    } else {
      const bool has_self_loop = graph.self_loop_count > 0 && std::ranges::binary_search(graph[node], node);
      degrees[node] = graph.degree(node) - int{has_self_loop};
    }
  }
  return degrees;
}

}  // namespace shardsage
