// Converts tensors to raw kernel arguments. An undefined tensor becomes null; a tensor that is not on
// `device` throws.
#pragma once

#include <shardsage/base/index_types.h>
#include <shardsage/nn/kernels/kernel_args.h>
#include <shardsage/nn/kernels/kernels.h>
#include <shardsage/tensor/allocator.h>

namespace shardsage::kernels {

template <class T = float>
const T* get_pointer(const at::Tensor& tensor, at::Device device = at::kCPU) {
  return as_span<const T>(tensor, device).data();
}

template <class T = float>
kernel_args::Strided<T> to_strided(const at::Tensor& matrix, at::Device device = at::kCPU) {
  if (!matrix.defined()) return {};
  require_device(device, matrix);
  return {matrix.data_ptr<T>(), matrix.stride(0)};
}

inline kernel_args::Table to_kernel_table(const Rows& rows, at::Device device) {
  if (!rows.defined()) return {};
  const at::Tensor& table = rows.table();
  require_device(device, table);
  require_device(device, rows.remote_table());
  return {.local = static_cast<const char*>(table.const_data_ptr()),
          .remote = static_cast<const char*>(
              rows.remote_table().defined() ? rows.remote_table().const_data_ptr() : nullptr),
          .local_row_count = table.size(0),
          .stride_bytes = table.stride(0) * table.element_size(),
          .index = get_pointer<int32_t>(rows.index(), device),
          .is_float16 = table.scalar_type() == at::kHalf};
}

inline kernel_args::Epilogue to_kernel_args(const Epilogue& epilogue, at::Device device = at::kCPU) {
  return {get_pointer(epilogue.bias, device), epilogue.relu, epilogue.dropout,
          get_pointer<int32_t>(epilogue.input_indices, device)};
}

}  // namespace shardsage::kernels
