// Single-threaded dense matmuls of one tile, through the oneDNN microkernel inside LibTorch. Unlike MKL, it
// uses AVX-512 on every vendor's processor, and the tile is still in cache for the epilogue.
#pragma once

#include <ATen/core/Tensor.h>
#include <shardsage/nn/kernels/cpu/simd.h>

namespace shardsage::kernels {

inline constexpr int64_t kTileRows = 128;
// The largest block of a weight that fits in a core's cache together with a tile.
inline constexpr simd::Tile kWeightBlock{256, 512};

// The right operand of many matmuls, packed into the column panels that the microkernel reads.
class PackedMatrix {
 public:
  // `matrix` may have any strides.
  explicit PackedMatrix(const at::Tensor& matrix);

  // out = left * this. Each block of this matrix is read once for all `row_count` rows.
  void multiply(int64_t row_count, simd::Input left, simd::Output out) const;

 private:
  int64_t inner_size_;
  int64_t column_count_;
  at::Tensor panels_;
};

// out += transpose(left) * right. `scratch` must have capacity for kTileRows rows of `left`.
void add_transposed_matmul(simd::Tile tile, simd::Input left, simd::Input right, int64_t right_columns,
                           simd::Output out, float* scratch);

}  // namespace shardsage::kernels
