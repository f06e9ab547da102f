#pragma once

#include <shardsage/tensor/csr.h>

#include <array>

namespace shardsage {

// The in-edges of each local node, sorted by relation and then by time. Each column has one row per edge, and
// is undefined if the store lacks it or ShareOptions does not request it.
struct LocalEdges {
  // The source ids.
  Csr adjacency;
  at::Tensor weights;
  at::Tensor neighbor_input_indices;
  // int16: indices into the manifest's relations. Undefined if there is only one.
  at::Tensor relations;
  // Time: an edge is visible to the seeds whose time is greater.
  at::Tensor edge_times;
  // int64: the edge's index in the input, which its reverse shares.
  at::Tensor edge_indices;
  // A float32 matrix.
  at::Tensor edge_features;
  // int32 classes or a float32 matrix, like Share::labels.
  at::Tensor edge_labels;
  // Split, as uint8.
  at::Tensor edge_splits;

  // All tensors that have one row per edge, including undefined ones.
  auto list_edge_columns() {
    return std::array{&adjacency.indices, &weights,     &neighbor_input_indices,
                      &relations,         &edge_times,  &edge_indices,
                      &edge_features,     &edge_labels, &edge_splits};
  }
};

// Removes the edges whose element of `mask` (bool, one per edge) is true. It operates in place, because the
// edges can take most of a rank's memory.
void remove_edges(LocalEdges& edges, const at::Tensor& mask);

// A copy of the edges whose element of `mask` is true, with all their columns.
LocalEdges select_edges(LocalEdges edges, const at::Tensor& mask);

}  // namespace shardsage
