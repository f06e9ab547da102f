#include <c10/core/StreamGuard.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/sampler/batching/prefetcher.h>

namespace shardsage {
namespace {

// Keeps the side stream from reusing the batch's memory while `stream` still reads it.
void record_stream(Batch& batch, c10::Stream stream) {
  const auto record = [&](const at::Tensor& tensor) {
    if (tensor.defined() && !tensor.is_cpu()) tensor.record_stream(stream);
    return tensor;
  };
  for (const Graph& block : batch.blocks) block.visit_tensors(record);
  batch.features.map(record);
  std::ranges::for_each(
      std::array{batch.examples.seeds, batch.examples.targets, batch.examples.times, batch.inputs}, record);
  std::ranges::for_each(batch.examples.columns, record);
  if (!batch.embedding_route) return;
  auto& [owners, local_rows] = *batch.embedding_route;
  std::ranges::for_each(std::array{owners.get_requested_rows(), owners.get_plan().get_order(), local_rows.ids,
                                   local_rows.inverse},
                        record);
}

}  // namespace

Prefetcher::Prefetcher(at::Device device, int depth, std::function<Batch()> load_batch,
                       std::function<void()> on_exit)
    : device_(device), depth_(depth), load_batch_(std::move(load_batch)), on_exit_(std::move(on_exit)) {
  if (device.is_cpu()) return;
  // Sampling launches many short kernels. At normal priority each would wait for a long kernel of the
  // training step.
  side_stream_ =
      c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, /*isHighPriority=*/true);
  // The graph and the features may still be in transfer to the device.
  record_event(device).block(*side_stream_);
}

Prefetcher::~Prefetcher() {
  worker_.submit([this] {
    on_exit_();
    // Enqueued kernels still read the caller's tables.
    if (side_stream_) side_stream_->synchronize();
    return PrefetchedBatch();
  });
}

Prefetcher::PrefetchedBatch Prefetcher::prefetch_batch() {
  const c10::OptionalStreamGuard guard(side_stream_);
  PrefetchedBatch prefetched{load_batch_()};
  if (side_stream_) prefetched.ready = record_event(device_);
  return prefetched;
}

Batch Prefetcher::wait_for_batch() {
  while (std::ssize(pending_batches_) <= depth_) {
    pending_batches_.push_back(worker_.submit([this, thread_count = ceil_div(get_thread_count(), 4)] {
      set_thread_count(thread_count);
      return prefetch_batch();
    }));
  }
  const Stopwatch stopwatch;
  PrefetchedBatch prefetched = pending_batches_.front().get();
  pending_batches_.pop_front();
  if (prefetched.ready) {
    const c10::Stream stream = get_current_stream(device_);
    prefetched.ready->block(stream);
    record_stream(prefetched.batch, stream);
  }
  prefetched.batch.cost.waiting_seconds = stopwatch.seconds();
  return std::move(prefetched.batch);
}

}  // namespace shardsage
