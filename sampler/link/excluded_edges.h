#pragma once

#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>

#include <array>

namespace shardsage {

// Edges that are excluded from message passing in one step, in both directions.
class ExcludedEdges {
 public:
  // `endpoints` has two node ids for each edge. Negative ids are padding. Only edges of the two `relations`,
  // which may be equal, are excluded.
  explicit ExcludedEdges(const at::Tensor& endpoints, std::array<int32_t, 2> relations = {});

  // Removes the excluded edges from `sampled`, which holds the sampled neighbors of `destinations`.
  // `relations` has the int32 relation of each sampled edge, and is undefined if the graph has only one.
  Ragged remove_from(const Ragged& sampled, const at::Tensor& destinations,
                     const at::Tensor& relations = {}) const;

 private:
  Ragged remove_on_gpu(const Ragged& sampled, const at::Tensor& destinations,
                       const at::Tensor& relations) const;

  // The sorted keys (destination << 32 | source) of the directed edges, and the position of each
  // destination's first key.
  at::Tensor edge_keys_;
  IdHashMap first_edge_index_;
  std::array<int32_t, 2> relations_;
};

}  // namespace shardsage
