// The communicator is blocking: its calls return once their kernel is enqueued. A non-blocking communicator
// starts a thread for each call, and must be polled before the next kernel can be enqueued on the stream.
#include <c10/cuda/CUDAGuard.h>
#include <nccl.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/gpu/devices.h>
#include <shardsage/comm/gpu/gpu_link.h>

namespace shardsage {
namespace {

void check_nccl(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  fail("NCCL failed: {}: {}", ncclGetErrorString(result), ncclGetLastError(nullptr));
}

class NcclLink : public GpuLink {
 public:
  NcclLink(at::Device device, const ncclUniqueId& id, int rank, int rank_count) : GpuLink(device) {
    const c10::cuda::CUDAGuard guard(device);
    C10_CUDA_CHECK(c10::cuda::SetDevice(device.index(), /*force=*/true));
    ncclComm_t communicator = nullptr;
    check_nccl(ncclCommInitRank(&communicator, rank_count, id, rank));
    communicator_.reset(communicator);
  }

 private:
  cudaStream_t get_stream() const { return c10::cuda::getCurrentCUDAStream(get_device().index()); }

  void enqueue_all_reduce(const at::Tensor& tensor) override {
    check_nccl(ncclAllReduce(tensor.data_ptr(), tensor.data_ptr(), tensor.numel(), ncclFloat32, ncclSum,
                             communicator_.get(), get_stream()));
  }

  void enqueue_all_to_all(const at::Tensor& input, const Counts& send_counts, const at::Tensor& output,
                          const Counts& receive_counts) override {
    cudaStream_t stream = get_stream();
    const auto* source = static_cast<const char*>(input.const_data_ptr());
    auto* destination = static_cast<char*>(output.data_ptr());
    check_nccl(ncclGroupStart());
    for (int peer = 0; peer < std::ssize(send_counts);
         source += send_counts[peer], destination += receive_counts[peer], ++peer) {
      if (send_counts[peer] > 0)
        check_nccl(ncclSend(source, send_counts[peer], ncclInt8, peer, communicator_.get(), stream));
      if (receive_counts[peer] > 0)
        check_nccl(ncclRecv(destination, receive_counts[peer], ncclInt8, peer, communicator_.get(), stream));
    }
    check_nccl(ncclGroupEnd());
  }

  void check_async_error() override {
    ncclResult_t state = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(communicator_.get(), &state));
    check_nccl(state);
  }

  // Unlike ncclCommDestroy, this does not wait for collectives that will never complete.
  std::unique_ptr<ncclComm, decltype(&ncclCommAbort)> communicator_{nullptr, &ncclCommAbort};
};

}  // namespace

LinkFactory make_nccl_link_factory(const Group& group, at::Device device) {
  ncclUniqueId id{};
  const ncclResult_t result = group.rank() == 0 ? ncclGetUniqueId(&id) : ncclSuccess;
  const std::string id_bytes =
      group.broadcast(std::string(id.internal, result == ncclSuccess ? sizeof(id) : 0));
  id_bytes.copy(id.internal, sizeof(id));
  return [=, rank = group.rank(), rank_count = group.size()] {
    check_nccl(result);
    require(!id_bytes.empty(), "NCCL failed on rank 0");
    return std::make_shared<NcclLink>(device, id, rank, rank_count);
  };
}

bool is_gpu_available() { return c10::cuda::device_count() > 0; }

std::string get_cuda_versions() {
  return fmt::format("CUDA {}.{}, NCCL {}.{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                     NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
}

}  // namespace shardsage
