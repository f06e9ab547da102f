// The training loop, for any task and model, on any number of ranks.
#pragma once

#include <shardsage/comm/job.h>
#include <shardsage/trainer/embedding/node_embeddings.h>
#include <shardsage/trainer/inference/model_runner.h>
#include <shardsage/trainer/optimizer.h>
#include <shardsage/trainer/planning/device_placement.h>
#include <shardsage/trainer/reporting/epoch_log.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/run/named_tensors.h>
#include <shardsage/trainer/run/run_directory.h>
#include <shardsage/trainer/run/run_log.h>
#include <shardsage/trainer/tasks/task.h>

namespace shardsage {

// The model, data and task of a run. All referenced objects must outlive the Trainer.
struct TrainingContext {
  const Group& group;
  const RunDirectory& directory;
  const ModelMetadata& metadata;
  Share& share;
  ShardedTable& features;
  const Task& task;
  Model& model;
  // The learnable node embeddings that `features` has a view of, or null if there are none.
  NodeEmbeddings* embeddings = nullptr;
  // On rank 0: the trailer of the embeddings file. See ingest/arrays/row_order.h.
  std::string row_order_trailer;
};

// All calls are collective.
class Trainer {
 public:
  Trainer(const TrainingContext& context, const std::optional<Checkpoint>& resume_checkpoint);

  // Trains until a stopping criterion is met, writes the model and the summary, and returns the summary.
  nlohmann::json run();

 private:
  // Actions that all ranks take if any rank requests them.
  struct Requests {
    bool checkpoint = false;
    bool stop = false;
  };

  // A step that has been enqueued on the device.
  struct PendingStep {
    int64_t step;
    int64_t example_count;
    // Indexed by StepScalar.
    PendingRead scalars;
  };

  at::Tensor compute_loss(Batch& batch);
  void enqueue_step(Batch batch, Requests local_requests);
  void apply_gradients(const at::Tensor& squared_norm);
  // Waits for all steps but the last `keep_count`, and adds their requests to `requests`.
  void read_pending_steps(size_t keep_count, Requests& requests);
  NamedTensors get_weights() const;
  std::vector<std::string> list_notes() const;
  bool is_finished() const;
  bool can_validate() const;
  // `best_weights_` is empty even then if the only parameters are the node embeddings.
  bool has_best_model() const { return can_validate() && progress_.best_step >= 0; }
  void end_epoch(bool is_evaluation_due);
  void update_best_model(double score, const nlohmann::json& metrics);
  // Returns the validation metrics, and records the model if it is the best so far.
  nlohmann::json validate_model();
  void check_final_weights();
  [[noreturn]] void fail_as_diverged(const std::string& cause);
  void save_checkpoint();
  void save_best_model();
  nlohmann::json finish();

  TrainingContext context_;
  const TrainOptions& options_;
  Progress progress_;
  bool is_resumed_;
  RunLog log_;
  NamedTensors best_weights_;
  DevicePlacement placement_;
  Optimizer optimizer_;
  Loader loader_;
  ProgressDisplay display_;
  std::deque<PendingStep> pending_steps_;
  ModelRunner runner_;
  Stopwatch run_stopwatch_;
  Stopwatch checkpoint_stopwatch_;
};

}  // namespace shardsage
