// The task whose examples are labeled nodes, or the rows of a targets table.
#include <ATen/ops/_unique2.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/io/timestamps.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/objective.h>
#include <shardsage/trainer/tasks/tasks.h>

namespace shardsage {
namespace {

bool has_targets(const Share& share) { return share.targets.nodes.defined(); }

// Collective. Names the node of the example in `row` of the one rank on which that is not -1.
std::string describe_example_node(const TaskInputs& inputs, int64_t row) {
  const Share& share = inputs.share;
  if (row >= 0 && has_targets(share))
    row = share.targets.nodes[row].item<int64_t>() - share.ownership.first_id;
  const auto input_index =
      all_reduce_scalar(inputs.group, row < 0 ? int64_t{0} : share.input_indices[row].item<int64_t>());
  const std::string id = inputs.group.broadcast(
      inputs.group.rank() == 0 ? format_original_id(share.manifest, Store(inputs.store).read_names(),
                                                    static_cast<InputIndex>(input_index))
                               : "");
  const std::string& type =
      share.manifest.node_types[share.manifest.find_input_index_type(static_cast<InputIndex>(input_index))]
          .name;
  return type.empty() ? "node " + id : fmt::format("node {} of type {}", id, type);
}

ExampleLabels list_example_labels(const TaskInputs& inputs) {
  const Share& share = inputs.share;
  const ExampleInfo info = get_label_info(inputs.options, share.manifest);
  return {.kind = info.label_kind,
          .names = info.label_names,
          .labels = has_targets(share) ? share.targets.labels : share.labels,
          .splits = has_targets(share) ? share.targets.splits : share.splits,
          .describe_example = std::bind_front(describe_example_node, inputs),
          .sort_keys = has_targets(share) ? share.targets.indices : share.input_indices};
}

// Collective. A target's input is its node's row, so that row must not be from a later time.
void reject_targets_before_their_nodes(const TaskInputs& inputs) {
  const Share& share = inputs.share;
  if (!share.targets.times.defined() || !share.node_times.defined()) return;
  const at::Tensor node_times =
      gather_rows(share.node_times, share.targets.nodes.sub(share.ownership.first_id));
  const at::Tensor rows =
      find_positions(share.targets.times.lt(node_times)
                         .logical_and_(share.targets.times.ne(kNoTime))
                         .logical_and_(share.targets.splits.ne(static_cast<int>(Split::none))));
  const int64_t count = all_reduce_scalar(inputs.group, rows.numel());
  if (count == 0) return;
  const int rank = inputs.group.rank();
  const int first_rank =
      all_reduce_scalar(inputs.group, rows.numel() > 0 ? rank : inputs.group.size(), ReduceOp::min);
  fail(
      "{} targets are earlier than their node's own time, such as one of {}: the node's features would leak, "
      "so remove these targets",
      count, describe_example_node(inputs, rank == first_rank ? rows[0].item<int64_t>() : -1));
}

class NodeTask : public Task {
 public:
  explicit NodeTask(const TaskInputs& inputs)
      : group_(inputs.group),
        share_(inputs.share),
        is_temporal_(inputs.options.is_temporal),
        objective_(make_objective(inputs, list_example_labels(inputs))),
        notes_(objective_->list_notes()) {
    if (is_temporal_) {
      add_time_notes();
    } else if (share_.targets.times.defined()) {
      notes_.emplace_back("time: the graph has no times, so every target sees all of it");
    }
  }

  int64_t get_output_dimension() const override { return objective_->get_output_dimension(); }
  SelectionMetric get_selection_metric() const override { return objective_->get_selection_metric(); }
  LabelScaling get_label_scaling() const override { return objective_->get_label_scaling(); }
  std::vector<std::string> list_notes() const override { return notes_; }
  int64_t count_examples(Split split) const override { return objective_->count_examples(split); }

  Examples list_training_examples() const override {
    Examples examples = list_examples(Split::train);
    examples.targets = objective_->gather_targets(Split::train);
    return examples;
  }

  at::Tensor compute_loss(const at::Tensor& outputs, const Examples& examples) const override {
    return objective_->compute_loss(outputs, examples.targets);
  }

  nlohmann::json evaluate(ModelRunner& runner, Split split, Report* report) const override {
    return objective_->evaluate(compute_reduced_outputs(runner, split), split, report);
  }

 private:
  // In the order of Objective::get_rows().
  Examples list_examples(Split split) const {
    Examples examples = labelled_nodes(share_, split);
    if (!is_temporal_) {
      examples.times.reset();
      return examples;
    }
    const Time latest = get_time_after_all_rows(share_.manifest);
    examples.times = examples.times.defined()
                         ? examples.times.masked_fill(examples.times.eq(kNoTime), latest)
                         : allocate_pooled(examples.seeds.sizes(), at::kLong).fill_(latest);
    return examples;
  }

  at::Tensor compute_reduced_outputs(ModelRunner& runner, Split split) const {
    const OutputReducer reducer = objective_->make_output_reducer(split, group_.device());
    if (!is_temporal_ && !has_targets(share_)) return runner.run_exact(objective_->get_rows(split), reducer);
    const Examples examples = list_examples(split);
    if (is_temporal_) return runner.run_sampled(examples.seeds, examples.times, reducer);
    auto [rows, positions, unused] =
        at::_unique2(examples.seeds.sub(share_.ownership.first_id), /*sorted=*/true, /*return_inverse=*/true);
    const at::Tensor outputs = runner.run_exact(target_rows_.try_emplace(split, rows).first->second);
    const at::Tensor target_outputs =
        outputs.index_select(0, to_device(positions, outputs.device())).to(group_.device());
    return reducer.reduce ? reducer.reduce(0, target_outputs) : target_outputs;
  }

  // Collective. The earliest and the latest time of the examples of `split`, which must have some.
  std::pair<Time, Time> find_time_range(Split split) const {
    const at::Tensor times = list_examples(split).times;
    const bool is_empty = times.numel() == 0;
    return {all_reduce_scalar(group_, is_empty ? std::numeric_limits<Time>::max() : times.min().item<Time>(),
                              ReduceOp::min),
            all_reduce_scalar(group_, is_empty ? kNoTime : times.max().item<Time>(), ReduceOp::max)};
  }

  void add_time_notes() {
    const auto [first_time, last_time] = find_time_range(Split::train);
    if (first_time == get_time_after_all_rows(share_.manifest)) {
      notes_.emplace_back("time: the labels have no times, so every example sees the whole graph");
      return;
    }
    notes_.push_back(
        fmt::format("time: each example sees only earlier rows; training examples are from {} to {}",
                    format_time(first_time), format_time(last_time)));
    for (const auto& [split, name] : {std::pair{Split::valid, "validation"}, {Split::test, "test"}}) {
      if (count_examples(split) == 0) continue;
      if (const Time start = find_time_range(split).first; start < last_time)
        notes_.push_back(
            fmt::format("time: the {} examples start at {}, before the last training example, so their "
                        "scores do not measure a forecast",
                        name, format_time(start)));
    }
  }

  const Group& group_;
  const Share& share_;
  bool is_temporal_;
  std::unique_ptr<Objective> objective_;
  std::vector<std::string> notes_;
  // The unique local rows of each split's targets, kept because ModelRunner caches its plan by their
  // identity.
  mutable std::map<Split, at::Tensor> target_rows_;
};

}  // namespace

std::unique_ptr<Task> make_node_task(const TaskInputs& inputs) {
  const ExampleInfo labels = get_label_info(inputs.options, inputs.share.manifest);
  require(labels.label_kind != LabelKind::none,
          "the graph has no labels to train on: name a {}, or learn from the edges with {}",
          "label-column"_option, "task"_option.with_value("link"));
  require(labels.count(Split::train) > 0, "the graph has no labeled training nodes");
  reject_targets_before_their_nodes(inputs);
  return std::make_unique<NodeTask>(inputs);
}

}  // namespace shardsage
