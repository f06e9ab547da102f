// Tensor allocation. LibTorch returns large CPU tensors to the system when they are freed, so without a pool
// a training step would spend half its time on page faults.
#pragma once

#include <ATen/core/Tensor.h>
#include <shardsage/base/index_types.h>

#include <span>

namespace shardsage {

// An uninitialized tensor whose memory returns to a pool, for reuse by a later tensor of similar size.
at::Tensor allocate_pooled(at::IntArrayRef shape, at::ScalarType type = at::kFloat,
                           at::Device device = at::kCPU);

// An uninitialized tensor on huge pages whose memory returns to the system when freed. For long-lived tables.
at::Tensor allocate_unpooled(at::IntArrayRef shape, at::ScalarType type = at::kFloat,
                             at::Device device = at::kCPU);

// An uninitialized tensor in pinned host memory, for asynchronous copies to and from a GPU.
at::Tensor allocate_pinned(at::IntArrayRef shape, at::ScalarType type);

// Copies `tensor` to `device`, or returns it unchanged if it is undefined or already there. A host-to-GPU
// copy is asynchronous; a copy to the host uses read_to_host().
at::Tensor to_device(const at::Tensor& tensor, at::Device device);

// The allocator behind allocate_pooled().
c10::Allocator* get_pooled_allocator();

// Fails, naming both devices, unless the tensor is on `device` or undefined.
void require_device(at::Device device, const at::Tensor& tensor);

// The elements of a contiguous tensor, which must be on `device`. Empty if the tensor is undefined.
template <class T>
std::span<T> as_span(const at::Tensor& tensor, at::Device device = at::kCPU) {
  if (!tensor.defined()) return {};
  TORCH_INTERNAL_ASSERT(tensor.is_contiguous());
  require_device(device, tensor);
  return {reinterpret_cast<T*>(tensor.data_ptr<StorageOf<T>>()), static_cast<size_t>(tensor.numel())};
}

template <class T>
at::Tensor to_tensor(const std::vector<T>& values) {
  at::Tensor tensor = allocate_pooled({std::ssize(values)}, c10::CppTypeToScalarType<StorageOf<T>>::value);
  std::ranges::copy(values, tensor.data_ptr<StorageOf<T>>());
  return tensor;
}

}  // namespace shardsage
