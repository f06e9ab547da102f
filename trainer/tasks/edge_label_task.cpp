// Edge classification and regression. All edges pass messages, whatever their split, except that no edge
// takes part in its own prediction: it is excluded with its batch, or is not before its own time.
#include <shardsage/base/error.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/edge_history.h>
#include <shardsage/trainer/tasks/edge_scoring.h>
#include <shardsage/trainer/tasks/link_defaults.h>
#include <shardsage/trainer/tasks/objective.h>
#include <shardsage/trainer/tasks/tasks.h>

namespace shardsage {
namespace {

ExampleLabels list_edge_labels(const TaskInputs& inputs, const Events& events) {
  require(events.splits.defined(), "the graph has edge labels, but no edge split");
  const ExampleInfo& info = inputs.share.manifest.edge_examples;
  const auto describe_edge = [&](int64_t row) {
    return fmt::format(
        "edge {} of the input",
        all_reduce_scalar(inputs.group, row < 0 ? int64_t{0} : events.edge_indices[row].item<int64_t>()));
  };
  return {info.label_kind, info.label_names,   events.labels, find_labeled_splits(events),
          describe_edge,   events.edge_indices};
}

class EdgeLabelTask : public Task {
 public:
  explicit EdgeLabelTask(const TaskInputs& inputs)
      : group_(inputs.group),
        options_(inputs.options),
        target_(find_target_relation(options_, inputs.share.manifest)),
        events_(list_events(group_, inputs.share, target_)),
        objective_(make_objective(inputs, list_edge_labels(inputs, events_))),
        scorer_(options_, objective_->get_output_dimension()),
        sampler_(inputs.share, target_,
                 make_event_history(group_, inputs.share, options_, events_,
                                    {inputs.share.manifest.edge_examples.label_names, get_label_scaling()})) {
    require(count_examples(Split::train) > 0, "the graph has no labeled training edges");
  }

  int64_t get_output_dimension() const override { return options_.stack.hidden; }
  SelectionMetric get_selection_metric() const override { return objective_->get_selection_metric(); }
  LabelScaling get_label_scaling() const final { return objective_->get_label_scaling(); }
  int64_t count_examples(Split split) const final { return objective_->count_examples(split); }
  BatchBuilder make_batch_builder() const override { return sampler_; }
  std::optional<std::string> get_throughput_key() const override { return "edges_per_s"; }
  NamedTensors parameters() const override { return scorer_.parameters(); }

  std::vector<std::string> list_notes() const override {
    std::vector<std::string> lines = objective_->list_notes();
    lines.push_back(fmt::format("examples: labeled edges{}: {} train, {} valid, {} test",
                                options_.is_temporal ? ", each predicted from the rows before its time" : "",
                                count_examples(Split::train), count_examples(Split::valid),
                                count_examples(Split::test)));
    return lines;
  }

  Examples list_training_examples() const override {
    Examples examples = list_examples(Split::train);
    examples.columns = {objective_->gather_targets(Split::train)};
    return examples;
  }

  at::Tensor compute_loss(const at::Tensor& outputs, const Examples& examples) const override {
    return objective_->compute_loss(scorer_.score_batch(outputs, examples).squeeze(1), examples.columns[0]);
  }

  nlohmann::json evaluate(ModelRunner& runner, Split split, Report* report) const override {
    const at::Tensor outputs =
        score_sampled_edges(group_, runner, scorer_, sampler_, list_examples(split), options_.batch_size);
    const OutputReducer reducer = objective_->make_output_reducer(split, outputs.device());
    return objective_->evaluate(reducer.reduce ? reducer.reduce(0, outputs) : outputs, split, report);
  }

 private:
  Examples list_examples(Split split) const {
    return make_event_examples(group_, events_, objective_->get_rows(split));
  }

  const Group& group_;
  const TrainOptions& options_;
  TargetRelation target_;
  Events events_;
  std::unique_ptr<Objective> objective_;
  Scorer scorer_;
  LinkSampler sampler_;
};

}  // namespace

std::unique_ptr<Task> make_edge_label_task(const TaskInputs& inputs) {
  return std::make_unique<EdgeLabelTask>(inputs);
}

}  // namespace shardsage
