#include <ATen/Context.h>
#include <c10/cuda/CUDAGuard.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/gpu/devices.h>

namespace shardsage {

OpenedGpu open_gpu(int local_rank) {
  constexpr int kMinComputeCapabilityMajor = 8;
  int device_count = 0;
  const cudaError_t status = cudaGetDeviceCount(&device_count);
  require(status == cudaSuccess && device_count > 0,
          "{} found no GPU ({}): check `nvidia-smi` and CUDA_VISIBLE_DEVICES, and that the driver "
          "supports CUDA {}; or omit {} to run on the CPU",
          "device"_option.with_value("cuda"), cudaGetErrorString(status), CUDART_VERSION / 1000,
          "device"_option);
  const auto index = static_cast<c10::DeviceIndex>(local_rank % device_count);
  cudaDeviceProp properties{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
  require(properties.major >= kMinComputeCapabilityMajor,
          "{} has compute capability {}.{}, and shardsage needs {}.0: omit {} to run on the CPU",
          properties.name, properties.major, properties.minor, kMinComputeCapabilityMajor, "device"_option);
  C10_CUDA_CHECK(c10::cuda::SetDevice(index, /*force=*/true));
  at::globalContext().lazyInitDevice(at::kCUDA);
  return {at::Device(at::kCUDA, index), properties.name,
          std::string(properties.uuid.bytes, sizeof(properties.uuid.bytes))};
}

int64_t get_free_gpu_bytes(at::Device device) {
  const c10::cuda::CUDAGuard guard(device);
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
  return static_cast<int64_t>(free_bytes);
}

}  // namespace shardsage
