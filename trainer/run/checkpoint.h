// The state that a resumed run needs. There is no RNG state: random numbers are a function of the seed and
// the step.
#pragma once

#include <shardsage/sampler/loader.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/run/named_tensors.h>

namespace shardsage {

// Totals of the epoch so far, on this rank.
struct EpochTotals {
  // `loss` and `example_count` are summed over all ranks.
  double loss = 0;
  int64_t example_count = 0;
  double seconds = 0;
  double sampling_seconds = 0;
  double waiting_seconds = 0;
  double compute_seconds = 0;
  double all_reduce_seconds = 0;
  int64_t bytes_sent = 0;
  int64_t remote_rows = 0;
  int64_t cache_hits = 0;

  void add(const LoadStatistics& cost) {
    sampling_seconds += cost.sampling_seconds;
    waiting_seconds += cost.waiting_seconds;
    bytes_sent += cost.bytes_sent;
    remote_rows += cost.cache.requests;
    cache_hits += cost.cache.hits;
  }
};

struct Progress {
  int64_t step = 0;
  EpochTotals epoch;
  // The steps of the last and of the best evaluation for early stopping; -1 before the first.
  int64_t last_validation_step = -1;
  int64_t best_step = -1;
  // See SelectionMetric::compute_score(). Higher is better.
  double best_score = 0;
  nlohmann::json best_metrics;
  // The length of metrics.jsonl.
  int64_t log_bytes = 0;
};

struct Checkpoint {
  ModelMetadata metadata;
  Progress progress;
  NamedTensors model;
  // The best weights so far. Empty until the first validation.
  NamedTensors best;
  at::Tensor moments;
};

void write_checkpoint(const Path& path, const Checkpoint& checkpoint);
// Collective.
Checkpoint read_checkpoint(const Group& group, const Path& path);

}  // namespace shardsage
