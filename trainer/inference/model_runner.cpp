#include <shardsage/base/random_streams.h>
#include <shardsage/io/timestamps.h>
#include <shardsage/nn/model.h>
#include <shardsage/sampler/batching/evaluation.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/inference/model_runner.h>
#include <shardsage/trainer/options/share_options.h>

namespace shardsage {

Time get_time_after_all_rows(const Manifest& manifest) {
  if (manifest.max_time == kNoTime) return 0;
  for (const Time unit : {kMicrosecondsPerDay, kMicrosecondsPerSecond}) {
    if (manifest.max_time % unit == 0) return manifest.max_time + unit;
  }
  return manifest.max_time + 1;
}

ModelRunner::ModelRunner(const Group& group, const Share& share, const TrainOptions& options, Model& model,
                         int64_t layer_count, std::function<ShardedTable()> load_inputs)
    : group_(group),
      share_(share),
      options_(options),
      model_(model),
      layer_count_(layer_count),
      load_inputs_(std::move(load_inputs)) {}

OutputReducer ModelRunner::add_output_check(const OutputReducer& reducer) const {
  if (!check_output_) return reducer;
  return {reducer.input_dimension, [this, reducer](int64_t begin, const at::Tensor& chunk) {
            check_output_(chunk);
            return reducer.reduce ? reducer.reduce(begin, chunk) : chunk;
          }};
}

at::Tensor ModelRunner::run_exact(const at::Tensor& rows, const OutputReducer& reducer) {
  auto plan = std::ranges::find_if(plans_, [&](const auto& entry) { return entry.first.is_same(rows); });
  if (plan == plans_.end()) plan = plans_.emplace(plan, rows, Inference(group_, share_, layer_count_, rows));
  return plan->second.run(model_, load_inputs_(), add_output_check(reducer));
}

at::Tensor ModelRunner::run_exact() {
  if (!all_rows_.defined()) all_rows_ = make_range(0, share_.ownership.node_count);
  return run_exact(all_rows_);
}

const ShardedTable& ModelRunner::get_sampled_inputs() {
  if (!sampled_inputs_) sampled_inputs_ = load_inputs_();
  return *sampled_inputs_;
}

at::Tensor ModelRunner::run_layers(const std::vector<Graph>& blocks, const Rows& inputs) const {
  const at::NoGradGuard no_grad;
  const bool was_training = model_.is_training();
  model_.eval();
  at::Tensor outputs = model_.forward(blocks, inputs);
  model_.train(was_training);
  if (check_output_) check_output_(outputs);
  return outputs;
}

at::Tensor ModelRunner::run_sampled(const at::Tensor& ids, const at::Tensor& times,
                                    const OutputReducer& reducer) {
  const ShardedTable& inputs = get_sampled_inputs();
  // A batch is no larger than in training, for which the memory was planned.
  const EvaluationOptions evaluation{.sampler = make_sampler_options(options_, model_, layer_count_, inputs),
                                     .batch_size = ceil_div(options_.batch_size, int64_t{group_.size()}),
                                     .seed = options_.seed};
  const at::Tensor outputs = evaluate_seeds(group_, share_, inputs, ids, times, evaluation,
                                            std::bind_front(&ModelRunner::run_layers, this));
  return reducer.reduce ? reducer.reduce(0, outputs) : outputs;
}

at::Tensor ModelRunner::run_batch(const SeedBatch& seeds) {
  const ShardedTable& inputs = get_sampled_inputs();
  const SamplerOptions sampler = make_sampler_options(options_, model_, layer_count_, inputs);
  Sample sample = sample_blocks(
      group_, share_, seeds.examples.seeds, RandomKey(options_.seed).derive(streams::kEvaluation), sampler,
      seeds.excluded_edges ? &*seeds.excluded_edges : nullptr, seeds.examples.times);
  const Batch batch =
      make_batch(group_, share_, inputs, std::move(sample), sampler.requirements, FeatureFetching::all);
  return run_layers(batch.blocks, batch.features);
}

}  // namespace shardsage
