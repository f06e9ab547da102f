// The loss and the metrics for labeled examples, whether they are nodes, rows of a targets table or edges.
#pragma once

#include <shardsage/trainer/tasks/task.h>

namespace shardsage {

// A rank's examples. Each example is on exactly one rank.
struct ExampleLabels {
  LabelKind kind = LabelKind::none;
  std::vector<std::string> names;
  // One row per example: an int32 class, or a float32 for each of `names`.
  at::Tensor labels;
  // The uint8 Split of each example.
  at::Tensor splits;
  // Collective. Names an example in an error message, as in "node a17". `row` is -1 on all ranks but one.
  std::function<std::string(int64_t row)> describe_example;
  // An integer for each example that does not depend on the ranks. An error names the invalid example with
  // the lowest one.
  at::Tensor sort_keys;
};

// See Task for the methods of the same names. Statistics come from the training examples only.
class Objective {
 public:
  virtual ~Objective() = default;

  virtual int64_t get_output_dimension() const = 0;
  virtual SelectionMetric get_selection_metric() const = 0;
  virtual LabelScaling get_label_scaling() const { return {}; }
  virtual std::vector<std::string> list_notes() const { return {}; }
  virtual int64_t count_examples(Split split) const = 0;

  // The ascending rows of the local examples in `split`. Each call returns the same tensor.
  virtual const at::Tensor& get_rows(Split split) const = 0;
  // The targets of those rows, as compute_loss() takes them.
  virtual at::Tensor gather_targets(Split split) const = 0;
  // The sum over the rows of `outputs`.
  virtual at::Tensor compute_loss(const at::Tensor& outputs, const at::Tensor& targets) const = 0;

  // Reduces the outputs for get_rows(split), on `device`, to the input of evaluate().
  virtual OutputReducer make_output_reducer(Split /*split*/, at::Device /*device*/) const { return {}; }
  // Collective. Metrics by name. Adds per-class or per-label results to `report` unless it is null.
  virtual nlohmann::json evaluate(const at::Tensor& reduced_outputs, Split split, Report* report) const = 0;
};

// Collective. Fails if the labels do not fit TrainOptions::task.
std::unique_ptr<Objective> make_objective(const TaskInputs& inputs, const ExampleLabels& examples);

}  // namespace shardsage
