// The interface between the training loop and a training objective.
#pragma once

#include <shardsage/sampler/loader.h>
#include <shardsage/trainer/inference/model_runner.h>
#include <shardsage/trainer/reporting/report.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/run/named_tensors.h>

#include <nlohmann/json.hpp>

namespace shardsage {

// The validation metric that selects the best model.
struct SelectionMetric {
  std::string name;
  bool maximize = true;

  // Higher is better. If the metric is undefined, as ROC-AUC is for a single class, the negated loss is used.
  double compute_score(const nlohmann::json& metrics) const {
    const bool is_defined = !metrics.at(name).is_null();
    const auto score = metrics.at(is_defined ? name : "loss").get<double>();
    if (!std::isfinite(score)) return std::numeric_limits<double>::lowest();
    return is_defined && maximize ? score : -score;
  }
};

class Task {
 public:
  virtual ~Task() = default;

  // The output dimension of the model's last layer.
  virtual int64_t get_output_dimension() const = 0;
  virtual SelectionMetric get_selection_metric() const = 0;
  // Collective.
  virtual Examples list_training_examples() const = 0;
  // Collective. See LoaderOptions::batch_builder.
  virtual BatchBuilder make_batch_builder() const { return {}; }
  // The key of metrics.jsonl that repeats seeds_per_s in the task's own unit, if the examples are not nodes.
  virtual std::optional<std::string> get_throughput_key() const { return {}; }
  // The task's trainable parameters, which are saved with the model.
  virtual NamedTensors parameters() const { return {}; }
  virtual LabelScaling get_label_scaling() const { return {}; }
  // Notes for the log and the report, one line each.
  virtual std::vector<std::string> list_notes() const { return {}; }

  // The loss summed over the local batch, given the model's `outputs` for its seeds.
  virtual at::Tensor compute_loss(const at::Tensor& outputs, const Examples& examples) const = 0;

  // The number of examples in `split`, over all ranks.
  virtual int64_t count_examples(Split split) const = 0;
  // Collective. Metrics by name over all ranks, including "loss". Adds per-class or per-label results to
  // `report` unless it is null.
  virtual nlohmann::json evaluate(ModelRunner& runner, Split split, Report* report) const = 0;
};

// `group`, `share` and `options` must outlive the task.
struct TaskInputs {
  const Group& group;
  const Share& share;
  const TrainOptions& options;
  // The store's path, from which rank 0 reads node names for error messages.
  Path store;
  const SharedStore& shared_store;
};

// The labels that a run learns: those of the edges, of the targets table or of the nodes.
ExampleInfo get_label_info(const TrainOptions& options, const Manifest& manifest);

// Collective. Creates the task that TrainOptions::task specifies or, by default, the one that the labels
// imply.
std::unique_ptr<Task> make_task(const TaskInputs& inputs);

}  // namespace shardsage
