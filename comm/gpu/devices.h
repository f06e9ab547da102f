// The functions that need the CUDA toolkit, apart from the kernels. A build without CUDA compiles no_cuda.cpp
// instead of comm/cuda/.
#pragma once

#include <shardsage/comm/group.h>

#include <functional>

namespace shardsage {

struct OpenedGpu {
  at::Device device;
  std::string name;
  // The GPU's UUID, which unlike the device index does not depend on CUDA_VISIBLE_DEVICES.
  std::string identity;
};
// Makes a visible GPU the current device. The ranks of a host are assigned round robin by `local_rank`.
OpenedGpu open_gpu(int local_rank);

bool is_gpu_available();
int64_t get_free_gpu_bytes(at::Device device);

// Creates this rank's link. It blocks until every rank has called its factory.
using LinkFactory = std::function<std::shared_ptr<GpuLink>()>;
// Collective. An NCCL failure is thrown by the returned factory, not by this function.
LinkFactory make_nccl_link_factory(const Group& group, at::Device device);

// "CUDA 13.0, NCCL 2.28.9" or "no CUDA".
std::string get_cuda_versions();

}  // namespace shardsage
