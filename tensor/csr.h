#pragma once

#include <ATen/core/Tensor.h>

namespace shardsage {

// Edges in compressed sparse row format, grouped by one endpoint, the row.
struct Csr {
  // int64, row_count + 1: the start of each row's entries.
  at::Tensor indptr;
  // int32: the column (the other endpoint) of each entry.
  at::Tensor indices;
  // int32: the edge id of each entry. Undefined if each entry's edge id equals its position.
  at::Tensor edge_ids;

  int64_t row_count() const { return indptr.numel() - 1; }
  int64_t entry_count() const { return indices.numel(); }
  at::Device device() const { return indptr.device(); }
};

// Converts the edges (rows[i], columns[i]), which must be int32 and in range, and keeps their order within
// each row. Edge i has the id edge_ids[i], or i if `edge_ids` is undefined.
Csr coo_to_csr(const at::Tensor& rows, const at::Tensor& columns, int64_t row_count,
               const at::Tensor& edge_ids = {});

// The same edges grouped by column. The indices within each row of the result are ascending.
Csr transpose(const Csr& csr, int64_t column_count);

// Appends the entry (r, r) to each row r, with the edge id entry_count() + r.
Csr add_diagonal(const Csr& csr);

// The edge id of each entry, materialized if Csr::edge_ids is undefined.
at::Tensor get_edge_ids(const Csr& csr);

// The row and the column of each edge, ordered by edge id.
at::Tensor compute_edge_rows(const Csr& csr);
at::Tensor compute_edge_columns(const Csr& csr);

}  // namespace shardsage
