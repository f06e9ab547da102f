// Arguments of the kernels of edge_kernels.h as raw pointers, shared by the SIMD kernels and the GPU kernels.
#pragma once

#include <shardsage/nn/kernels/kernel_args.h>

namespace shardsage::kernel_args {

// One row of `table` for each edge: rows[edge], or the edge id itself if `rows` is null.
struct EdgeOperand {
  bool is_defined = false;
  Table table;
  const int32_t* rows = nullptr;

  SHARDSAGE_HOST_DEVICE const char* operator[](int64_t edge) const {
    return table[rows != nullptr ? rows[edge] : edge];
  }
  SHARDSAGE_HOST_DEVICE const float* get_floats(int64_t edge) const {
    return reinterpret_cast<const float*>((*this)[edge]);
  }
};

// With s = first + second + features[edge] * feature_weight, an edge's value is leaky_relu(s). If `gradient`
// is defined, it is gradient times the derivative of leaky_relu at s instead. Only `first` may be float16.
struct EdgeValues {
  int64_t dimension = 0;
  EdgeOperand first;
  EdgeOperand second;
  int64_t feature_count = 0;
  Input features;
  // feature_count x dimension.
  Input feature_weight;
  float negative_slope = 1;
  EdgeOperand gradient;
};

struct Heads {
  int64_t count = 1;
  int64_t dimension = 0;
  // The distance between two heads in an edge's value: `dimension`, or 0 if all heads read the same columns.
  int64_t value_stride = 0;
};

// Edges grouped into rows. If `indptr` is null, row r holds only the edge first_edge + r.
struct EdgeGroups {
  const int64_t* indptr = nullptr;
  const int32_t* edge_ids = nullptr;
  int64_t first_edge = 0;

  SHARDSAGE_HOST_DEVICE int64_t get_first_entry(int64_t row) const {
    return indptr != nullptr ? indptr[row] : first_edge + row;
  }
  SHARDSAGE_HOST_DEVICE int64_t get_edge_id(int64_t entry) const {
    return edge_ids != nullptr ? edge_ids[entry] : entry;
  }
};

// out[row, head] = the sum over the row's edges of weights[edge, head] * value[edge, head]. If `adds_heads`,
// the heads are summed too.
struct EdgeSum {
  EdgeValues values;
  Heads heads;
  EdgeGroups groups;
  // May be null if there is one head.
  const float* weights = nullptr;
  bool adds_heads = false;
  Output out;

  SHARDSAGE_HOST_DEVICE int64_t get_output_dimension() const {
    return adds_heads ? heads.dimension : heads.count * heads.dimension;
  }
};

// out[edge, head] = the dot product of value[edge, head] and other[edge, head].
struct EdgeDots {
  EdgeValues values;
  Heads heads;
  EdgeOperand other;
  float* out = nullptr;
};

}  // namespace shardsage::kernel_args
