// Launchers of the GPU kernels of edge_kernels.h. Every reduction has a fixed order.
#pragma once

#include <shardsage/nn/kernels/cuda/launchers.h>
#include <shardsage/nn/kernels/edge_args.h>

namespace shardsage::gpu {

// The scratch memory of sum_edges() has this many rows of its output.
int64_t count_edge_chunks(int64_t edge_count);
void sum_edges(const kernel_args::EdgeSum& sum, const LaunchContext& context);

void dot_edges(c10::Device device, const kernel_args::EdgeDots& dots, int64_t edge_count);

// Instantiated for the kernels of edge_scalars.h.
template <class Kernel>
void run_scalar_kernel(c10::Device device, int64_t item_count, const Kernel& kernel);

}  // namespace shardsage::gpu
