// The single-threaded SIMD kernels of edge_kernels.h.
#pragma once

#include <shardsage/nn/kernels/edge_args.h>

namespace shardsage::simd {

// Processes the rows [begin, end).
void sum_edges(const kernel_args::EdgeSum& sum, int64_t begin, int64_t end);
// Processes the edges [begin, end).
void dot_edges(const kernel_args::EdgeDots& dots, int64_t begin, int64_t end);

}  // namespace shardsage::simd
