#include "support/devices.h"

#include <shardsage/base/error.h>
#include <shardsage/comm/gpu/accelerator.h>
#include <shardsage/comm/gpu/devices.h>

#include "simulated/device.h"

namespace shardsage::test {

std::string get_skip_reason(const std::string& device) {
  if (device == "simulated") {
    if (get_cuda_versions() != "no CUDA") return "this build's kernels need a real GPU";
    // Registers the simulated device as LibTorch's accelerator, replacing any other.
    c10::register_privateuse1_backend(device);
  }
  try {
    if (device == "cuda") open_gpu(0);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Group attach_device(const Group& group, const std::string& device, Collectives collectives) {
  if (device == "cpu") return group;
  if (device == "cuda") {
    if (collectives == Collectives::automatic && std::getenv("SHARDSAGE_TEST_NCCL") != nullptr)
      collectives = Collectives::nccl;
    return assign_gpus(group, /*timeout_seconds=*/60, collectives);
  }
  const bool uses_link =
      collectives == Collectives::nccl || (collectives == Collectives::automatic && group.size() > 1);
  return group.with_accelerator({.device = simulated::kDevice,
                                 .name = device,
                                 .free_bytes = int64_t{16} << 30,
                                 .link = uses_link ? simulated::make_link(group) : nullptr});
}

}  // namespace shardsage::test
