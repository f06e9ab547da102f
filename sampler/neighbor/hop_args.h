// The arguments for sampling one hop on the owner rank, as raw pointers, shared by the host and the GPU.
#pragma once

#include <c10/core/Device.h>
#include <shardsage/base/time.h>
#include <shardsage/sampler/neighbor/sample_indices.h>
#include <shardsage/tensor/lower_bound.h>

namespace shardsage {

// The edges of one relation from which one request samples, and the location of its output.
struct RelationSample {
  int64_t first_edge = 0;
  RandomKeys random_keys;
  int64_t first_entry = 0;
  int32_t entry_count = 0;
  int32_t relation = 0;
  int32_t visible_count = 0;
  Time time = kNoTime;
};

struct HopArgs {
  RandomKey key;
  // It applies to each relation.
  int32_t fanout = 0;
  bool most_recent = false;
  // Arrays of the local partition. neighbor_input_indices is set only for LABOR, and sampling_weights only
  // for weighted sampling. `relations` and edge_times are null if the graph lacks them.
  const int64_t* indptr = nullptr;
  const int32_t* node_keys = nullptr;
  const NodeId* neighbors = nullptr;
  const int16_t* relations = nullptr;
  const Time* edge_times = nullptr;
  const float* message_weights = nullptr;
  const InputIndex* neighbor_input_indices = nullptr;
  const float* sampling_weights = nullptr;

  // Request i samples from the edges of rows[i] that precede times[i], and writes the outputs in [starts[i],
  // starts[i + 1]). If `times` is null, all edges are visible, and ages are relative to end_time.
  const Row* rows = nullptr;
  const Time* times = nullptr;
  Time end_time = kNoTime;
  const int64_t* starts = nullptr;
  // Holds positions in the relation's edges until resolve_edges() replaces them with node ids.
  int32_t* out = nullptr;
  // The other outputs are optional. out_edges are positions in the arrays of the local partition.
  float* out_weights = nullptr;
  int32_t* out_relations = nullptr;
  int32_t* out_relation_degrees = nullptr;
  float* out_ages = nullptr;
  int64_t* out_edges = nullptr;

  // Calls visit(relation, begin, end) with the visible edges of each relation in the row of request i.
  template <class Visit>
  SHARDSAGE_HOST_DEVICE void for_each_relation(int64_t i, const Visit& visit) const {
    const int64_t row_end = indptr[rows[i] + 1];
    for (int64_t begin = indptr[rows[i]]; begin < row_end;) {
      const int32_t relation = relations != nullptr ? relations[begin] : 0;
      const int64_t end =
          relations != nullptr ? find_lower_bound(relations, begin, row_end, relation + 1) : row_end;
      visit(relation, begin, times != nullptr ? find_lower_bound(edge_times, begin, end, times[i]) : end);
      begin = end;
    }
  }

  // Returns the number of edges that request i samples.
  SHARDSAGE_HOST_DEVICE int64_t count_samples(int64_t i) const {
    int64_t sample_count = 0;
    for_each_relation(i, [&](int32_t /*relation*/, int64_t begin, int64_t end) {
      sample_count += end - begin < fanout ? end - begin : fanout;
    });
    return sample_count;
  }

  SHARDSAGE_HOST_DEVICE RandomKey derive_key(int64_t i, int32_t relation) const {
    RandomKey result = key.derive(node_keys[rows[i]]);
    if (times != nullptr) result = result.derive(times[i]);
    return relations != nullptr ? result.derive(relation) : result;
  }

  // Calls visit(RelationSample) for each relation that has an edge visible to request i.
  template <class Visit>
  SHARDSAGE_HOST_DEVICE void for_each_sample(int64_t i, const Visit& visit) const {
    const bool labor = neighbor_input_indices != nullptr;
    int64_t first_entry = starts[i];
    for_each_relation(i, [&](int32_t relation, int64_t begin, int64_t end) {
      if (begin == end) return;
      const auto visible_count = static_cast<int32_t>(end - begin);
      const int32_t entry_count = visible_count < fanout ? visible_count : fanout;
      // A relation without times has no latest edges, so it is sampled randomly.
      if (most_recent && edge_times[end - 1] != kNoTime) begin = end - entry_count;
      const RandomKeys random_keys{!labor && end - begin > fanout ? derive_key(i, relation) : key,
                                   static_cast<int32_t>(end - begin),
                                   labor ? neighbor_input_indices + begin : nullptr,
                                   sampling_weights != nullptr ? sampling_weights + begin : nullptr};
      visit(RelationSample{begin, random_keys, first_entry, entry_count, relation, visible_count,
                           times != nullptr ? times[i] : end_time});
      first_entry += entry_count;
    });
  }

  // Replaces the sampled indices of `sample` in `out` with the neighbors' ids, and fills the other outputs.
  SHARDSAGE_HOST_DEVICE void resolve_edges(const RelationSample& sample) const {
    const bool has_columns = out_weights != nullptr || out_relations != nullptr ||
                             out_relation_degrees != nullptr || out_ages != nullptr || out_edges != nullptr;
    const int64_t end_entry = sample.first_entry + sample.entry_count;
    for (int64_t entry = sample.first_entry; entry < end_entry; ++entry) {
      const int64_t edge = sample.first_edge + out[entry];
      out[entry] = neighbors[edge];
      if (!has_columns) continue;
      if (out_weights != nullptr) out_weights[entry] = message_weights[edge];
      if (out_relations != nullptr) out_relations[entry] = sample.relation;
      if (out_relation_degrees != nullptr) out_relation_degrees[entry] = sample.visible_count;
      if (out_ages != nullptr) out_ages[entry] = compute_age(edge_times[edge], sample.time);
      if (out_edges != nullptr) out_edges[entry] = edge;
    }
  }

  SHARDSAGE_HOST_DEVICE static float compute_age(Time edge_time, Time time) {
    constexpr double kSecondsPerMicrosecond = 1.0 / kMicrosecondsPerSecond;
    return edge_time == kNoTime ? 0 : static_cast<float>((time - edge_time) * kSecondsPerMicrosecond);
  }
};

namespace gpu {
// Writes a leading zero to `lengths`, followed by args.count_samples(i) for each of the `count` requests.
void count_samples(c10::Device device, const HopArgs& args, int64_t count, int64_t* lengths);
void sample_neighbors(c10::Device device, const HopArgs& args, int64_t count);
// hashes[i] = IdHashTable::hash_pair(node_keys[i], times[i]).
void hash_pairs(c10::Device device, std::span<const int32_t> node_keys, const Time* times, int32_t* hashes);
}  // namespace gpu

}  // namespace shardsage
