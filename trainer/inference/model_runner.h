// Computes a model's outputs in evaluation mode, for validation, testing and prediction.
#pragma once

#include <shardsage/sampler/batching/batch_builder.h>
#include <shardsage/trainer/inference/inference.h>
#include <shardsage/trainer/options.h>

#include <list>

namespace shardsage {

// The time of a seed that sees every row of a graph with times: the latest time plus one day, second or
// microsecond, whichever is the longest that divides it. The latest rows are then as old as the latest ones
// that a training example sees.
Time get_time_after_all_rows(const Manifest& manifest);

// All calls are collective. The arguments of the constructor must outlive the runner.
class ModelRunner {
 public:
  // Runs the first `layer_count` layers of `model` on the table that load_inputs() returns in each call of
  // run_exact(), and in the first call of the other functions.
  ModelRunner(const Group& group, const Share& share, const TrainOptions& options, Model& model,
              int64_t layer_count, std::function<ShardedTable()> load_inputs);

  // A runner of the same model and inputs on another view of the local partition, which must outlive it.
  ModelRunner with_share(const Share& share) const {
    return {group_, share, options_, model_, layer_count_, load_inputs_};
  }

  // Exact layer-wise inference for the ascending local `rows`, on a graph without times. The plan is cached
  // by the identity of `rows`, so callers should pass the same tensor each time.
  at::Tensor run_exact(const at::Tensor& rows, const OutputReducer& reducer = {});
  // The same for all local nodes.
  at::Tensor run_exact();

  // Inference through the sampler, in chunks, for any node `ids` at the int64 `times`. Duplicates are
  // allowed. A row depends only on its node and time, not on the other rows or on the ranks. The result is on
  // the group's device.
  at::Tensor run_sampled(const at::Tensor& ids, const at::Tensor& times, const OutputReducer& reducer = {});
  // One chunk of run_sampled(): a row for each of `seeds`, without its excluded edges.
  at::Tensor run_batch(const SeedBatch& seeds);

  // Sets a function that is applied to every chunk of the model's output, and throws if it is invalid.
  void set_output_check(std::function<void(const at::Tensor&)> check) { check_output_ = std::move(check); }

 private:
  at::Tensor run_layers(const std::vector<Graph>& blocks, const Rows& inputs) const;
  const ShardedTable& get_sampled_inputs();
  OutputReducer add_output_check(const OutputReducer& reducer) const;

  const Group& group_;
  const Share& share_;
  const TrainOptions& options_;
  Model& model_;
  int64_t layer_count_;
  std::function<ShardedTable()> load_inputs_;
  std::function<void(const at::Tensor&)> check_output_;
  std::optional<ShardedTable> sampled_inputs_;
  at::Tensor all_rows_;
  std::list<std::pair<at::Tensor, Inference>> plans_;
};

}  // namespace shardsage
