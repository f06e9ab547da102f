#pragma once

#include <shardsage/base/worker.h>
#include <shardsage/sampler/batching/batch.h>
#include <shardsage/tensor/stream_event.h>

#include <deque>

namespace shardsage {

// Loads batches ahead on another thread and, on a GPU, on a side stream.
class Prefetcher {
 public:
  // `load_batch` returns successive batches, and `on_exit` runs last; both run on the worker thread.
  Prefetcher(at::Device device, int depth, std::function<Batch()> load_batch, std::function<void()> on_exit);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  Batch wait_for_batch();

 private:
  struct PrefetchedBatch {
    Batch batch;
    // Recorded on the side stream after the batch's kernels.
    std::optional<c10::Event> ready;
  };

  PrefetchedBatch prefetch_batch();

  at::Device device_;
  int depth_;
  std::function<Batch()> load_batch_;
  std::function<void()> on_exit_;
  std::optional<c10::Stream> side_stream_;
  std::deque<std::future<PrefetchedBatch>> pending_batches_;
  // Declared last, so that its thread ends before the members that it uses are destroyed.
  Worker<PrefetchedBatch> worker_;
};

}  // namespace shardsage
