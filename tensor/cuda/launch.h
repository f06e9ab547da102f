// Kernel launching for the .cu files. A kernel is a function of an item index, and items communicate only
// through atomics. A build without CUDA can therefore compile the same files as C++, and the tests run them
// on a simulated device.
#pragma once

#include <c10/core/Device.h>
#include <shardsage/base/host_device.h>

#ifdef __CUDACC__
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#else
#include <shardsage/base/error.h>

#include <functional>
#endif

namespace shardsage::gpu {

#ifdef __CUDACC__

template <class Body>
__global__ void run_items(int64_t count, Body body) {
  const int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (item < count) body(item);
}

// Enqueues body(i) for each i in [0, count) on LibTorch's current stream.
template <class Body>
void for_each(c10::Device device, int64_t count, const Body& body) {
  constexpr int kThreadsPerBlock = 256;
  if (count == 0) return;
  const c10::cuda::CUDAGuard guard(device);
  const auto block_count = static_cast<unsigned>((count + kThreadsPerBlock - 1) / kThreadsPerBlock);
  run_items<<<block_count, kThreadsPerBlock, 0, c10::cuda::getCurrentCUDAStream()>>>(count, body);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

#else

// A hook that receives each launched kernel. The simulated device sets it.
inline void (*enqueue_host_kernel)(std::function<void()> kernel) = nullptr;

// Iterates in reverse, so that a kernel that relies on the order of its items also fails on the host.
template <class Body>
void for_each(c10::Device device, int64_t count, const Body& body) {
  require(enqueue_host_kernel != nullptr, "a tensor is on {}, but this shardsage was built without CUDA",
          device.str());
  if (count == 0) return;
  enqueue_host_kernel([count, body] {
    for (int64_t item = count - 1; item >= 0; --item) body(item);
  });
}

#endif

}  // namespace shardsage::gpu
