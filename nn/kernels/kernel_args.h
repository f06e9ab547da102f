// Kernel arguments as raw pointers, shared by the SIMD kernels and the GPU kernels.
#pragma once

#include <shardsage/nn/kernels/dropout_mask.h>

#include <concepts>
#include <cstdint>

namespace shardsage::kernel_args {

template <class T>
struct Strided {
  T* data = nullptr;
  int64_t stride = 0;

  SHARDSAGE_HOST_DEVICE T* operator[](int64_t row) const { return data + row * stride; }
  SHARDSAGE_HOST_DEVICE explicit operator bool() const { return data != nullptr; }
  Strided slice_from(int64_t row, int64_t column = 0) const { return {data + row * stride + column, stride}; }
  template <std::same_as<const T> ConstT>
  operator Strided<ConstT>() const {
    return {data, stride};
  }
};
using Input = Strided<const float>;
using Output = Strided<float>;

// A float32 or float16 matrix whose rows are split between two buffers, `local` and then `remote`. If `index`
// is not null, row r is the stored row index[r].
struct Table {
  const char* local = nullptr;
  const char* remote = nullptr;
  int64_t local_row_count = 0;
  int64_t stride_bytes = 0;
  const int32_t* index = nullptr;
  bool is_float16 = false;

  SHARDSAGE_HOST_DEVICE const char* operator[](int64_t row) const {
    if (index != nullptr) row = index[row];
    return row < local_row_count ? local + row * stride_bytes
                                 : remote + (row - local_row_count) * stride_bytes;
  }
};

// The message of CSR entry i is sources[indices[i]], multiplied by each weight and scale that is not null.
struct Messages {
  const int64_t* indptr = nullptr;
  const int32_t* indices = nullptr;
  const int32_t* edge_ids = nullptr;
  Table sources;
  int64_t dimension = 0;
  // Indexed by edge id: one scalar weight, or one row of weights, per edge.
  const float* edge_weights = nullptr;
  Input edge_weight_rows;
  const float* column_scale = nullptr;
  // Indexed like `sources`. If not null, a message element is zeroed unless `argmax` holds the entry's edge
  // id.
  Strided<const int32_t> argmax;

  SHARDSAGE_HOST_DEVICE int32_t get_edge_id(int64_t entry) const {
    return edge_ids != nullptr ? edge_ids[entry] : static_cast<int32_t>(entry);
  }
};

// out[r] = row_scale[r] * (sum of row r's messages) + self_scale[r] * self[r]. The self term applies only to
// r < self_row_count.
struct Sum {
  Messages messages;
  const float* row_scale = nullptr;
  Table self;
  int64_t self_row_count = 0;
  const float* self_scale = nullptr;
  Output out;
  // If not null, self[r] is copied here instead of being added to `out`.
  Output self_out;
};

// out = sign * max(sign * message), element-wise, and argmax = the id of the first edge that attains it. A
// row without messages gets 0 and -1.
struct MinMax {
  Messages messages;
  float sign = 1;
  Output out;
  Strided<int32_t> argmax;
};

// For each entry of row r, computes message * rows[r] * row_scale[r]. If `argmax` is not null, elements where
// argmax[r] differs from the entry's edge id are zeroed. The product is written to out[edge id], summed to a
// scalar unless `per_column`.
struct EdgeProducts {
  Messages messages;
  Input rows;
  const float* row_scale = nullptr;
  Strided<const int32_t> argmax;
  bool per_column = false;
  Output out;
};

struct InverseLength {
  const int64_t* indptr = nullptr;
  int length_offset = 0;

  SHARDSAGE_HOST_DEVICE float operator()(int64_t segment) const {
    const int64_t length = indptr[segment + 1] - indptr[segment] + length_offset;
    return length > 0 ? 1.0F / static_cast<float>(length) : 0.0F;
  }
};

// Bias, ReLU and dropout in one pass. A row's dropout mask is keyed by input_indices[row], or by the row
// number if `input_indices` is null.
struct Epilogue {
  const float* bias = nullptr;
  bool relu = false;
  DropoutMask dropout;
  const int32_t* input_indices = nullptr;
};

}  // namespace shardsage::kernel_args
