#pragma once

#include <shardsage/comm/group.h>
#include <shardsage/tensor/stream_event.h>

#include <deque>
#include <mutex>

namespace shardsage {

// The numbers of collectives that the device has started and completed.
struct LinkProgress {
  int64_t started = 0;
  int64_t completed = 0;
};

// Moves tensors between ranks from GPU to GPU. Calls are collective, and are only enqueued on the current
// stream; the watchdog detects errors and timeouts through poll_progress().
class GpuLink {
 public:
  explicit GpuLink(at::Device device) : device_(device) {}
  virtual ~GpuLink() = default;

  // Sums a float32 tensor over all ranks, in place.
  void all_reduce(const at::Tensor& tensor);
  // Counts are in bytes.
  void all_to_all(const at::Tensor& input, const Counts& send_counts, const at::Tensor& output,
                  const Counts& receive_counts);

  // Thread-safe. Throws if a collective has failed.
  LinkProgress poll_progress();

 protected:
  at::Device get_device() const { return device_; }

 private:
  virtual void enqueue_all_reduce(const at::Tensor& tensor) = 0;
  virtual void enqueue_all_to_all(const at::Tensor& input, const Counts& send_counts,
                                  const at::Tensor& output, const Counts& receive_counts) = 0;
  virtual void check_async_error() = 0;

  void record_boundary();
  void drop_completed_boundaries();

  at::Device device_;
  // Guards the members below.
  std::mutex mutex_;
  // The events recorded before and after each collective, starting with the oldest incomplete event.
  std::deque<c10::Event> boundaries_;
  int64_t completed_boundary_count_ = 0;
};

}  // namespace shardsage
