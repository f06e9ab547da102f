// Linear layers with a different weight for each part of a matrix, such as the rows of a node type or the
// columns of a head.
#pragma once

#include <shardsage/nn/linear.h>

namespace shardsage {

// A matrix within a contiguous tensor. `offset` and `row_stride` count elements.
struct MatrixSlice {
  int64_t offset = 0;
  int64_t row_count = 0;
  int64_t column_count = 0;
  int64_t row_stride = 0;

  static MatrixSlice from_rows(int64_t first_row, int64_t row_count, int64_t column_count) {
    return {first_row * column_count, row_count, column_count, column_count};
  }
  MatrixSlice slice_columns(int64_t first_column, int64_t count) const {
    return {offset + first_column, row_count, count, row_stride};
  }
  // A view of `tensor` that autograd does not track.
  at::Tensor view(const at::Tensor& tensor) const;
};

struct LinearGroup {
  MatrixSlice input;
  MatrixSlice output;
  at::Tensor weight;
  Epilogue epilogue;
};

// Applies fused_linear() to each group, without copying its input or its output. The groups' slices must
// partition `x` and the result.
at::Tensor grouped_linear(const at::Tensor& x, const std::vector<LinearGroup>& groups,
                          at::IntArrayRef result_shape);

// Multiplies each of the `head_count` column ranges of `x` by the corresponding row range of `weight`, and
// concatenates the results.
at::Tensor multiply_heads(const at::Tensor& x, const at::Tensor& weight, int64_t head_count);

}  // namespace shardsage
