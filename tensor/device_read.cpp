#include <shardsage/tensor/allocator.h>
#include <shardsage/tensor/device_read.h>

namespace shardsage {
namespace {

at::Tensor enqueue_copy_to_host(const at::Tensor& tensor) {
  return allocate_pinned(tensor.sizes(), tensor.scalar_type()).copy_(tensor, /*non_blocking=*/true);
}

}  // namespace

at::Tensor read_to_host(const at::Tensor& tensor) {
  if (tensor.is_cpu() || !Fiber::is_inside_fiber()) return tensor.cpu();
  at::Tensor copy = enqueue_copy_to_host(tensor);
  Fiber::suspend();
  return copy;
}

int64_t read_last_element(const at::Tensor& vector) { return read_to_host(vector[-1]).item<int64_t>(); }

PendingRead::PendingRead(const at::Tensor& tensor) : result_(tensor) {
  if (tensor.is_cpu()) return;
  result_ = enqueue_copy_to_host(tensor);
  copied_ = record_event(tensor.device());
}

const at::Tensor& PendingRead::wait_for_result() const {
  if (copied_) copied_->synchronize();
  return result_;
}

void ReadPipeline::advance(std::function<void()> new_task) {
  const size_t earlier_task_count = suspended_fibers_.size();
  if (earlier_task_count > 0) reads_completed_->synchronize();
  for (auto next = suspended_fibers_.begin(); next != suspended_fibers_.end();) {
    const auto fiber = next++;
    fiber->resume();
    if (!fiber->is_suspended()) idle_fibers_.splice(idle_fibers_.begin(), suspended_fibers_, fiber);
  }
  if (idle_fibers_.empty()) idle_fibers_.emplace_front();
  idle_fibers_.front().start(std::move(new_task));
  if (idle_fibers_.front().is_suspended())
    suspended_fibers_.splice(suspended_fibers_.end(), idle_fibers_, idle_fibers_.begin());
  reads_completed_ = record_event(device_);
  // If all tasks make the same number of reads, a full pipeline completes exactly one task per call.
  if (!depth_ && suspended_fibers_.size() <= earlier_task_count) depth_ = earlier_task_count;
  TORCH_INTERNAL_ASSERT(!depth_ || suspended_fibers_.size() == *depth_,
                        "ReadPipeline tasks made different numbers of read_to_host() calls");
}

}  // namespace shardsage
