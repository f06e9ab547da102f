// Produces a rank's training batches in step order.
#pragma once

#include <shardsage/sampler/batching/batch_builder.h>
#include <shardsage/sampler/batching/prefetcher.h>
#include <shardsage/sampler/batching/schedule.h>
#include <shardsage/sampler/sampler.h>
#include <shardsage/tensor/device_read.h>

namespace shardsage {

struct LoaderOptions {
  SamplerOptions sampler;
  // The global batch size, summed over all ranks.
  int64_t batch_size = 1024;
  uint64_t seed = 0;
  // The number of batches that a background thread loads ahead, on a side stream if there is a GPU.
  int prefetch = 0;
  int64_t first_step = 0;
  // If empty, the examples are nodes and are used as the seeds.
  BatchBuilder batch_builder;
  // False for learnable embeddings, whose prefetched rows would be stale. Batches then have an EmbeddingRoute
  // instead of features.
  bool fetch_features = true;
};

// All calls are collective. `share` and `features` must outlive the loader.
class Loader {
 public:
  Loader(const Group& group, const Share& share, const ShardedTable& features, Examples examples,
         LoaderOptions options);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  int64_t steps_per_epoch() const { return ceil_div(examples_.global_count, options_.batch_size); }
  Batch next();

  // Up to `count` remote nodes whose features will be requested most often. Call it before the first next()
  // and before Share::copy_to_device().
  at::Tensor find_hot_nodes(int64_t count);

 private:
  Examples get_scheduled_examples(RandomKey key, int64_t step);
  SeedBatch build_seeds(const Examples& examples, RandomKey key);
  Batch load_batch(int64_t step);
  Batch load_next_batch();
  Batch reuse_whole_graph(int64_t step);
  bool is_whole_graph() const;

  Group group_;
  const Share& share_;
  const ShardedTable& features_;
  Examples examples_;
  LoaderOptions options_;
  int64_t next_step_;

  std::optional<Schedule> schedule_;
  uint64_t schedule_key_ = 0;
  std::optional<Batch> whole_graph_;
  // Only on a GPU. The pipeline has started all steps before next_pipeline_step_.
  std::optional<ReadPipeline> pipeline_;
  int64_t next_pipeline_step_;
  std::map<int64_t, Batch> pipeline_results_;
  // Declared last, so that its thread ends before the members that it uses are destroyed.
  std::optional<Prefetcher> prefetcher_;
};

}  // namespace shardsage
