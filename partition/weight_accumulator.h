#pragma once

#include <shardsage/partition/weighted_graph.h>

#include <algorithm>
#include <bit>

namespace shardsage {

// Sums edge weights by the neighbor's label, which is its cluster or its part (KaMinPar's rating map). This
// is the inner loop of the partitioner. The hash table is small enough to stay in cache, and insertion has no
// data-dependent branch except on a collision.
class WeightAccumulator {
 public:
  struct Entry {
    int32_t label = 0;
    int64_t weight = 0;
  };

  // Clears the table and reserves capacity for `max_label_count` labels.
  void reset(int64_t max_label_count) {
    for (size_t i = 0; i < count_; ++i) slots_[used_slots_[i]].weight = 0;
    count_ = 0;
    const uint64_t size = std::max(kMinSlots, std::bit_ceil<uint64_t>(2 * max_label_count));
    if (size > slots_.size()) {
      slots_.resize(size);
      used_slots_.resize(size);
    }
    mask_ = size - 1;
  }

  // Accumulates every `stride`-th edge of `vertex` whose neighbor has a different label than `vertex`.
  // Returns the total weight of the scanned edges whose neighbor has the same label.
  int64_t add_edges(const WeightedGraph& graph, Vertex vertex, const int32_t* labels, int64_t stride = 1) {
    return graph.edge_weights.empty() ? scan_edges<false>(graph, vertex, labels, stride)
                                      : scan_edges<true>(graph, vertex, labels, stride);
  }

  // Entries are in order of first insertion.
  size_t size() const { return count_; }
  const Entry& operator[](size_t i) const { return slots_[used_slots_[i]]; }

  int64_t total() const {
    int64_t sum = 0;
    for (size_t i = 0; i < count_; ++i) sum += (*this)[i].weight;
    return sum;
  }

  int64_t get_weight(int32_t label) const { return slots_[find_slot(label)].weight; }

 private:
  static constexpr uint64_t kMinSlots = 1024;
  static constexpr int64_t kBatchSize = 128;

  // Labels are loaded kBatchSize at a time, so that their cache misses overlap.
  template <bool kWeighted>
  int64_t scan_edges(const WeightedGraph& graph, Vertex vertex, const int32_t* labels, int64_t stride) {
    const int32_t vertex_label = labels[vertex];
    const int64_t end = graph.indptr[vertex + 1];
    std::array<int32_t, kBatchSize> neighbor_labels;
    std::array<int32_t, kBatchSize> weights;
    int64_t internal_weight = 0;
    for (int64_t edge = graph.indptr[vertex]; edge < end;) {
      int count = 0;
      for (const int64_t batch_end = std::min(end, edge + kBatchSize * stride); edge < batch_end;
           edge += stride) {
        const Vertex neighbor = graph.indices[edge];
        const int32_t label = labels[neighbor];
        const int32_t weight = kWeighted ? graph.edge_weights[edge] : 1;
        neighbor_labels[count] = label;
        if constexpr (kWeighted) weights[count] = weight;
        count += label != vertex_label;
        internal_weight += weight * (int{label == vertex_label} & int{neighbor != vertex});
      }
      size_t used_count = count_;
      for (int i = 0; i < count; ++i) {
        const uint32_t slot = find_slot(neighbor_labels[i]);
        used_slots_[used_count] = slot;
        used_count += slots_[slot].weight == 0;
        slots_[slot].label = neighbor_labels[i];
        slots_[slot].weight += kWeighted ? weights[i] : 1;
      }
      count_ = used_count;
    }
    return internal_weight;
  }

  uint32_t find_slot(int32_t label) const {
    uint32_t slot = (static_cast<uint64_t>(label) * 0x9e3779b97f4a7c15 >> 32) & mask_;
    // A single comparison tests whether the slot is occupied by a different label.
    while ((slots_[slot].label ^ label) * slots_[slot].weight != 0) slot = (slot + 1) & mask_;
    return slot;
  }

  std::vector<Entry> slots_;
  std::vector<uint32_t> used_slots_;
  size_t count_ = 0;
  uint64_t mask_ = 0;
};

}  // namespace shardsage
