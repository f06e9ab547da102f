// Scalar message kernels for float32 rows of at most kMaxDimension elements, where the lookup of an entry
// costs more than its arithmetic and SIMD gains nothing.
#pragma once

#include <ATen/core/Tensor.h>
#include <shardsage/nn/kernels/kernel_args.h>

namespace shardsage::narrow {

inline constexpr int64_t kMaxDimension = 3;

inline bool is_supported(const kernel_args::Messages& messages) {
  return messages.dimension <= kMaxDimension && !messages.sources.is_float16 && !messages.argmax;
}

// Each processes the rows [begin, end) on the calling thread.
void run_message_kernel(const kernel_args::Sum& sum, int64_t begin, int64_t end);
void run_message_kernel(const kernel_args::MinMax& min_max, int64_t begin, int64_t end);
void run_message_kernel(const kernel_args::EdgeProducts& products, int64_t begin, int64_t end);

// Indexed by edge id. `weights` has one scalar per edge or one row per edge, or is undefined.
struct Edges {
  at::Tensor sources;
  at::Tensor weights;
};
// The gradient of the source features, given the gradient of a min/max reduction. Visits only the edges in
// `argmax`.
at::Tensor scatter_to_argmax(const at::Tensor& grad_output, const at::Tensor& argmax, const Edges& edges,
                             int64_t source_count);

}  // namespace shardsage::narrow
