// Gather and scatter of rows, for dense and ragged tables.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace shardsage {

// table[rows], for a contiguous table of any type and int32 or int64 rows that are known to be in range.
at::Tensor gather_rows(const at::Tensor& table, const at::Tensor& rows);
// table[rows] = values, for distinct rows. On a GPU, `table` must be an int32 vector.
void scatter_rows(const at::Tensor& table, const at::Tensor& rows, const at::Tensor& values);

// A table of variable-length rows. `indptr` delimits each row's segment in every tensor of `values`. If it is
// undefined, each row has exactly one entry.
struct Ragged {
  at::Tensor indptr;
  std::vector<at::Tensor> values;

  int64_t row_count() const { return indptr.defined() ? indptr.numel() - 1 : values[0].size(0); }
  Ragged to(at::Device device) const;
};
Ragged gather_rows(const Ragged& table, const at::Tensor& rows);
Ragged concatenate(const Ragged& first, const Ragged& second);

}  // namespace shardsage
