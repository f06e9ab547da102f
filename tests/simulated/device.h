// A LibTorch device backed by host memory. Like a GPU, it rejects operations that mix its tensors with CPU
// tensors, and it executes asynchronously. A stream runs only when something waits for it, and memory outside
// a tensor's lifetime is poisoned with NaN or -1, so a missing dependency between streams gives a wrong
// result on every run.
#pragma once

#include <ATen/core/Tensor.h>
#include <shardsage/comm/gpu/gpu_link.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace shardsage::test::simulated {

inline const at::Device kDevice(at::kPrivateUse1, 0);

// Process-wide totals.
struct Counters {
  // Kernels, LibTorch operators, copies and collectives.
  std::atomic<int64_t> launches = 0;
  // Calls that block the host on a stream or an event.
  std::atomic<int64_t> host_waits = 0;
  // Host waits that leave the default stream without work.
  std::atomic<int64_t> compute_stalls = 0;
};
Counters& get_counters();

// A queue of operations. A position is the number of operations enqueued up to that point. All methods are
// thread-safe.
class Stream {
 public:
  // Enqueues device work, and returns the position after it.
  int64_t launch(std::function<void()> kernel);
  // Like launch(), for bookkeeping that would take no device time and is not counted as a launch.
  int64_t enqueue(std::function<void()> operation);
  int64_t get_end_position();
  bool has_reached(int64_t position);
  // Executes the operations up to `position` on the calling thread, as a real device would in the background.
  void run_until(int64_t position);
  // Like run_until(), but counted in Counters::host_waits.
  void wait_until(int64_t position);
  void synchronize() { wait_until(get_end_position()); }

 private:
  std::mutex mutex_;
  std::condition_variable progressed_;
  std::deque<std::function<void()>> queue_;
  int64_t end_position_ = 0;
  int64_t completed_position_ = 0;
  std::atomic<int64_t> last_launch_position_ = 0;
  bool running_ = false;
};
Stream& get_stream(c10::Stream stream);
Stream& get_current_stream();

c10::Allocator* get_device_allocator();
bool is_pinned_pointer(const void* data);
c10::Allocator* get_pinned_allocator();
// Keeps a device allocation valid until `stream` has run all that is enqueued when the allocation is freed.
void record_stream(const c10::DataPtr& data, Stream& stream);

// A non-owning CPU view of the memory of `tensor`.
at::Tensor view_on_host(const at::Tensor& tensor);

enum class LinkFault { none, stall, async_error, blocked_driver };
// Collective. A mock of NCCL: collectives are enqueued, and run over MPI when the stream reaches them.
std::shared_ptr<GpuLink> make_link(const Group& group, LinkFault fault = LinkFault::none);

}  // namespace shardsage::test::simulated
