// Kernels over per-edge values that are computed on the fly, so that no edges x features tensor exists. Each
// runs on the device of its tensors, which callers have validated. edge_args.h and edge_scalars.h define what
// they compute.
#pragma once

#include <shardsage/nn/kernels/kernels.h>

namespace shardsage::kernels {

// `table` is a tensor or a view. `rows` is int32, with one row of `table` per edge; if it is undefined, edge
// e has row e.
struct EdgeOperand {
  Rows table;
  at::Tensor rows;
};

struct EdgeValues {
  EdgeOperand first;
  EdgeOperand second;
  at::Tensor features;
  at::Tensor feature_weight;
  float negative_slope = 1;
  EdgeOperand gradient;
};

// How the columns of the values and of the result relate to the heads.
enum class HeadLayout {
  // Both are divided among the heads.
  split,
  // Every head reads all columns of the values, and has its own columns in the result.
  shared_values,
  // The values are divided among the heads, whose results are added.
  shared_result,
};

struct EdgeSum {
  EdgeValues values;
  // Only `indptr` and `edge_ids` are read, and `indptr` need not start at 0. If it is undefined, row r holds
  // only the edge first_edge + r.
  Csr groups;
  int64_t first_edge = 0;
  // At least the last element of groups.indptr.
  int64_t edge_count = 0;
  // Contiguous, edges x heads. If undefined, there is one head with weights of 1.
  at::Tensor weights;
  HeadLayout layout = HeadLayout::split;
};
// `out` has one row per group, and may have any row stride.
void sum_edges(const EdgeSum& sum, const at::Tensor& out);

// Writes one dot product per edge and head to `out`, which is contiguous.
void dot_edges(const EdgeValues& values, const EdgeOperand& other, HeadLayout layout, const at::Tensor& out);

// The matrices below are contiguous, with one row per edge and one column per head.
at::Tensor edge_softmax_forward(const Csr& groups, const at::Tensor& scores);
at::Tensor edge_softmax_backward(const Csr& groups, const at::Tensor& softmax, const at::Tensor& grad_output);
at::Tensor compute_edge_dropout_scales(const Csr& groups, int64_t head_count, const Epilogue& epilogue);

// Each has one element per edge, or is undefined.
struct EdgeAttributes {
  at::Tensor relations;
  at::Tensor degrees;
  at::Tensor ages;
};
at::Tensor compute_relation_weights(const Csr& groups, const EdgeAttributes& attributes, int64_t head_count);

at::Tensor compute_age_buckets(const at::Tensor& ages);

}  // namespace shardsage::kernels
