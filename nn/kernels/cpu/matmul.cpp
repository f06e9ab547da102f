#include <ATen/native/CPUBlas.h>
#include <shardsage/base/parallel.h>
#include <shardsage/nn/kernels/cpu/matmul.h>
#include <shardsage/nn/kernels/pointers.h>

#include <bit>

namespace shardsage::kernels {
namespace {

constexpr int64_t kPanelColumns = 64;
constexpr int64_t kMaxInnerSize = 384;

// The microkernel is JIT-compiled for each shape and never evicted, so row counts are restricted to powers of
// two.
template <class Body>
void for_each_row_chunk(int64_t row_count, const Body& body) {
  for (int64_t first = 0; first < row_count;) {
    const auto count = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(kTileRows, row_count - first)));
    body(first, count);
    first += count;
  }
}

}  // namespace

PackedMatrix::PackedMatrix(const at::Tensor& matrix)
    : inner_size_(matrix.size(0)),
      column_count_(matrix.size(1)),
      panels_(allocate_pooled({ceil_div(column_count_, kPanelColumns), inner_size_, kPanelColumns})) {
  const bool is_transposed = matrix.stride(0) == 1 && matrix.stride(1) != 1;
  const at::Tensor source = is_transposed ? matrix.t() : matrix.contiguous();
  const simd::Input in = to_strided(source);
  float* panels = panels_.data_ptr<float>();
  parallel_for(panels_.size(0), 1 + 256 / (inner_size_ + 1), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t start = panel * kPanelColumns;
      const int64_t columns = std::min(kPanelColumns, column_count_ - start);
      const simd::Output out{panels + start * inner_size_, kPanelColumns};
      if (is_transposed) {
        simd::transpose({columns, inner_size_}, in.slice_from(start), out);
      } else {
        for (int64_t row = 0; row < inner_size_; ++row) std::copy_n(in[row] + start, columns, out[row]);
      }
    }
  });
}

void PackedMatrix::multiply(int64_t row_count, simd::Input left, simd::Output out) const {
  const float* panels = panels_.const_data_ptr<float>();
  const int64_t step = ceil_div(inner_size_, ceil_div(inner_size_, kMaxInnerSize));
  for (int64_t k = 0; k < inner_size_; k += step) {
    for (int64_t start = 0; start < column_count_; start += kPanelColumns) {
      for_each_row_chunk(row_count, [&](int64_t first, int64_t count) {
        at::native::cpublas::brgemm(count, std::min(kPanelColumns, column_count_ - start),
                                    std::min(step, inner_size_ - k), left.stride, kPanelColumns, out.stride,
                                    /*add_C=*/k > 0, left[first] + k,
                                    panels + start * inner_size_ + k * kPanelColumns, out[first] + start);
      });
    }
  }
}

void add_transposed_matmul(simd::Tile tile, simd::Input left, simd::Input right, int64_t right_columns,
                           simd::Output out, float* scratch) {
  for_each_row_chunk(tile.rows, [&](int64_t first, int64_t count) {
    simd::transpose({count, tile.columns}, left.slice_from(first), {scratch, count});
    at::native::cpublas::brgemm(tile.columns, right_columns, count, count, right.stride, out.stride,
                                /*add_C=*/true, scratch, right[first], out.data);
  });
}

}  // namespace shardsage::kernels
