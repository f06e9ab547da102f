#pragma once

#include <shardsage/sampler/local_edges.h>
#include <shardsage/tensor/allocator.h>

namespace shardsage {

// A bool for each edge: predicate(row, edge), which is called in edge order.
at::Tensor compute_edge_mask(const LocalEdges& edges, const auto& predicate) {
  const auto indptr = as_span<const int64_t>(edges.adjacency.indptr);
  at::Tensor mask = allocate_unpooled({edges.adjacency.entry_count()}, at::kBool);
  const auto out = as_span<bool>(mask);
  for (int64_t row = 0; row + 1 < std::ssize(indptr); ++row) {
    for (int64_t edge = indptr[row]; edge < indptr[row + 1]; ++edge) out[edge] = predicate(row, edge);
  }
  return mask;
}

// Removes the edges for which should_remove(row, edge) is true, from all columns.
void remove_edges_if(LocalEdges& edges, const auto& should_remove) {
  remove_edges(edges, compute_edge_mask(edges, should_remove));
}

}  // namespace shardsage
