// Device-to-host copies that do not leave the device idle.
#pragma once

#include <ATen/core/Tensor.h>
#include <shardsage/base/fiber.h>
#include <shardsage/tensor/stream_event.h>

#include <list>

namespace shardsage {

// Copies `tensor` to the host. Inside a ReadPipeline task, reading a device tensor suspends the task until
// the next advance(); elsewhere it blocks. Tasks interleave at these calls, so in collective code every rank
// must make the same number of them, even for empty tensors.
at::Tensor read_to_host(const at::Tensor& tensor);

// The last element of a non-empty integer vector, through read_to_host().
int64_t read_last_element(const at::Tensor& vector);

// An asynchronous device-to-host copy, enqueued on construction. A CPU tensor is not copied.
class PendingRead {
 public:
  explicit PendingRead(const at::Tensor& tensor);
  const at::Tensor& wait_for_result() const;

 private:
  at::Tensor result_;
  std::optional<c10::Event> copied_;
};

// Interleaves tasks whose output sizes depend on device data, such as sampling successive steps. One host
// wait completes the pending read_to_host() of every task, and work enqueued between two calls of advance()
// keeps the device busy during that wait.
class ReadPipeline {
 public:
  explicit ReadPipeline(at::Device device) : device_(device) {}

  // Runs each suspended task, oldest first, and then `new_task`, up to its next read or its end. All tasks
  // must read equally often: a count that depends on the data would also differ between ranks, and is an
  // error.
  void advance(std::function<void()> new_task);

 private:
  at::Device device_;
  std::optional<c10::Event> reads_completed_;
  // The number of reads in a task, once one has finished.
  std::optional<size_t> depth_;
  std::list<Fiber> suspended_fibers_;
  std::list<Fiber> idle_fibers_;
};

}  // namespace shardsage
