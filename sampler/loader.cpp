#include <shardsage/base/random_streams.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/sampler/features/hot_nodes.h>
#include <shardsage/sampler/loader.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

Loader::Loader(const Group& group, const Share& share, const ShardedTable& features, Examples examples,
               LoaderOptions options)
    : group_(options.prefetch > 0 ? group.duplicate() : group),
      share_(share),
      features_(features),
      examples_(std::move(examples)),
      options_(std::move(options)),
      next_step_(options_.first_step),
      next_pipeline_step_(options_.first_step) {
  if (!group_.device().is_cpu()) pipeline_.emplace(group_.device());
}

Loader::~Loader() {
  // After a failure the other ranks may never reply to the prefetch thread, which must still be joined.
  if (prefetcher_ && std::uncaught_exceptions() > 0) group_.interrupt();
}

bool Loader::is_whole_graph() const {
  return !options_.batch_builder && options_.fetch_features && !features_.has_embeddings() &&
         steps_per_epoch() == 1 &&
         std::ranges::count(options_.sampler.fanout, kAllNeighbors) == std::ssize(options_.sampler.fanout);
}

Examples Loader::get_scheduled_examples(RandomKey key, int64_t step) {
  const RandomKey shuffle_key = key.derive(streams::kShuffle).derive(step / steps_per_epoch());
  if (!schedule_ || schedule_key_ != shuffle_key.bits())
    schedule_.emplace(group_, examples_, options_.batch_size, shuffle_key);
  schedule_key_ = shuffle_key.bits();
  return schedule_->get_local_batch(step % steps_per_epoch());
}

SeedBatch Loader::build_seeds(const Examples& examples, RandomKey key) {
  return options_.batch_builder ? options_.batch_builder(group_, examples, key) : SeedBatch{examples};
}

Batch Loader::load_batch(int64_t step) {
  const RandomKey key(options_.seed);
  auto [examples, excluded_edges] =
      build_seeds(get_scheduled_examples(key, step), key.derive(streams::kNegativeSamples).derive(step));
  Batch batch =
      make_batch(group_, share_, features_,
                 sample_blocks(group_, share_, examples.seeds, key.derive(streams::kStep).derive(step),
                               options_.sampler, excluded_edges ? &*excluded_edges : nullptr, examples.times),
                 options_.sampler.requirements,
                 options_.fetch_features ? FeatureFetching::constant : FeatureFetching::none);
  batch.examples = std::move(examples);
  batch.examples.targets = to_device(batch.examples.targets, group_.device());
  for (at::Tensor& column : batch.examples.columns) column = to_device(column, group_.device());
  return batch;
}

Batch Loader::load_next_batch() {
  const Stopwatch stopwatch;
  const Traffic before = group_.traffic();
  const int64_t step = next_step_++;
  while (pipeline_ && !pipeline_results_.contains(step)) {
    pipeline_->advance([this, new_step = next_pipeline_step_++] {
      pipeline_results_.emplace(new_step, load_batch(new_step));
    });
  }
  Batch batch = pipeline_ ? std::move(pipeline_results_.extract(step).mapped()) : load_batch(step);
  batch.cost.waiting_seconds = group_.traffic().seconds - before.seconds;
  batch.cost.sampling_seconds = stopwatch.seconds() - batch.cost.waiting_seconds;
  batch.cost.bytes_sent = group_.traffic().bytes_sent - before.bytes_sent;
  return batch;
}

// In full-batch training, every step reuses the same blocks and features, including the values that layers
// have cached on them. They are always those of step 0, so that a resumed run has the same summation order.
Batch Loader::reuse_whole_graph(int64_t step) {
  if (!whole_graph_) {
    const int64_t bytes_sent = group_.traffic().bytes_sent;
    whole_graph_ = load_batch(0);
    whole_graph_->cost.bytes_sent = group_.traffic().bytes_sent - bytes_sent;
    Rows& features = whole_graph_->features;
    if (features.is_view() && options_.sampler.requirements.unique_sources) features = features.tensor();
    features.mark_constant();
  }
  Batch batch = *whole_graph_;
  whole_graph_->cost = {};
  set_block_keys(batch.blocks, RandomKey(options_.seed).derive(streams::kStep).derive(step));
  return batch;
}

Batch Loader::next() {
  if (is_whole_graph()) return reuse_whole_graph(next_step_++);
  if (options_.prefetch == 0) return load_next_batch();
  if (!prefetcher_) {
    // The pipeline's suspended tasks may hold locks of the prefetch thread, so that thread destroys them.
    prefetcher_.emplace(
        group_.device(), options_.prefetch, [this] { return load_next_batch(); },
        [this] { pipeline_.reset(); });
  }
  return prefetcher_->wait_for_batch();
}

at::Tensor Loader::find_hot_nodes(int64_t count) {
  if (is_whole_graph()) return make_range(0, 0);
  // Simulates steps to estimate which seeds this rank is assigned. Link prediction gets fewer steps, because
  // each needs a collective exchange.
  const int64_t step_count = std::min<int64_t>(24 * steps_per_epoch(), options_.batch_builder ? 256 : 8192);
  const RandomKey key = RandomKey(options_.seed).derive(streams::kCacheSimulation);
  NodeWeights seeds;
  for (int64_t step = 0; step < step_count; ++step) {
    const at::Tensor ids = build_seeds(get_scheduled_examples(key, step), key.derive(step)).examples.seeds;
    seeds.add(ids, allocate_pooled(ids.sizes()).fill_(1.0 / step_count));
  }
  return shardsage::find_hot_nodes(group_, share_, std::move(seeds), options_.sampler.fanout, count);
}

}  // namespace shardsage
