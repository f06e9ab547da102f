#include <c10/core/DeviceGuard.h>
#include <shardsage/comm/gpu/gpu_link.h>

namespace shardsage {

void GpuLink::all_reduce(const at::Tensor& tensor) {
  record_boundary();
  enqueue_all_reduce(tensor);
  record_boundary();
}

void GpuLink::all_to_all(const at::Tensor& input, const Counts& send_counts, const at::Tensor& output,
                         const Counts& receive_counts) {
  record_boundary();
  enqueue_all_to_all(input, send_counts, output, receive_counts);
  record_boundary();
}

LinkProgress GpuLink::poll_progress() {
  // A thread's current GPU is otherwise GPU 0, on which CUDA would create a context.
  const c10::DeviceGuard guard(device_);
  check_async_error();
  const std::scoped_lock lock(mutex_);
  drop_completed_boundaries();
  return {.started = (completed_boundary_count_ + 1) / 2, .completed = completed_boundary_count_ / 2};
}

void GpuLink::record_boundary() {
  // Bounds the queue when no watchdog polls.
  constexpr size_t kMaxBoundaries = 4096;
  const std::scoped_lock lock(mutex_);
  boundaries_.push_back(record_event(device_));
  if (boundaries_.size() > kMaxBoundaries) drop_completed_boundaries();
}

void GpuLink::drop_completed_boundaries() {
  for (; !boundaries_.empty() && boundaries_.front().query(); boundaries_.pop_front())
    ++completed_boundary_count_;
}

}  // namespace shardsage
