#include <shardsage/base/error.h>
#include <shardsage/comm/gpu/devices.h>

namespace shardsage {
namespace {

[[noreturn]] void fail_without_cuda() {
  fail(
      "this shardsage was built without CUDA: `./dev build cuda` builds build-cuda/bin/shardsage, or omit {} "
      "to run on the CPU",
      "device"_option);
}

}  // namespace

OpenedGpu open_gpu(int /*local_rank*/) { fail_without_cuda(); }

bool is_gpu_available() { return false; }

int64_t get_free_gpu_bytes(at::Device /*device*/) { fail_without_cuda(); }

LinkFactory make_nccl_link_factory(const Group& /*group*/, at::Device /*device*/) { fail_without_cuda(); }

std::string get_cuda_versions() { return "no CUDA"; }

}  // namespace shardsage
