// Link prediction. Without times, the held-out edges are removed from the graph. With
// TrainOptions::is_temporal, every event stays in it, and is predicted from the rows before its own time.
#include <shardsage/base/error.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/edge_history.h>
#include <shardsage/trainer/tasks/link_defaults.h>
#include <shardsage/trainer/tasks/link_evaluation.h>
#include <shardsage/trainer/tasks/link_loss.h>
#include <shardsage/trainer/tasks/tasks.h>

namespace shardsage {
namespace {

// Collective. A negative weight usually means distrust or dislike, which must not be learned as a link.
void reject_negative_weights(const TaskInputs& inputs, const TargetRelation& target) {
  const SharedStore& store = inputs.shared_store;
  if (!store.manifest().weighted) return;
  const Ownership& ownership = inputs.share.ownership;
  const auto read_offset = [&](int64_t id) {
    return store.read(arrays::kIndptr, id, {1}, at::kLong).item<int64_t>();
  };
  const int64_t first = read_offset(ownership.first_id);
  const int64_t count = read_offset(ownership.first_id + ownership.node_count) - first;
  const at::Tensor is_negative = store.read(arrays::kWeights, first, {count}, at::kFloat).lt(0);
  if (store.manifest().relations.size() > 1)
    is_negative.logical_and_(
        store.read(arrays::kEdgeRelations, first, {count}, at::kShort).eq(target.forward));
  require(
      all_reduce_scalar(inputs.group, is_negative.sum().item<int64_t>()) == 0,
      "some edges have negative weights, but link prediction takes every edge as a positive example: predict "
      "the column with {}, or ignore it with {}",
      "edge-label-column"_option, "weight-column"_option.with_value("none"));
}

class LinkTask : public Task {
 public:
  explicit LinkTask(const TaskInputs& inputs)
      : group_(inputs.group),
        share_(inputs.share),
        options_(inputs.options),
        target_(find_target_relation(options_, share_.manifest)),
        scorer_(options_, target_) {
    reject_negative_weights(inputs, target_);
    if (options_.is_temporal) {
      split_events(inputs);
    } else {
      training_edges_ = list_training_edges(group_, share_, target_);
      for (const Split split : {Split::valid, Split::test})
        evaluations_[split] = make_static_link_evaluation(inputs, target_, split);
    }
    require(training_edges_.global_count > 0, "the graph has no training edges between two different nodes");
  }

  int64_t get_output_dimension() const override { return options_.stack.hidden; }
  SelectionMetric get_selection_metric() const override { return {get_metric_name(options_.link)}; }
  Examples list_training_examples() const override { return training_edges_; }
  std::optional<std::string> get_throughput_key() const override { return "edges_per_s"; }
  NamedTensors parameters() const override { return scorer_.parameters(); }

  BatchBuilder make_batch_builder() const override {
    if (options_.link.negative_sampling == NegativeSampling::uniform)
      return make_sampler(Split::train, options_.negatives);
    SharedCandidateSampler sampler(share_, target_, training_edges_.global_count,
                                   /*finds_edges=*/options_.link.loss != LinkLoss::softmax);
    if (options_.link.negative_sampling == NegativeSampling::all)
      sampler.use_all_candidates(group_, {group_, share_, target_, Split::train});
    return sampler;
  }

  std::vector<std::string> list_notes() const override {
    const Manifest& manifest = share_.manifest;
    const std::string endpoints =
        manifest.is_typed() ? fmt::format(" from {} to {}", manifest.node_types[target_.source_type].name,
                                          manifest.node_types[target_.destination_type].name)
                            : "";
    const std::string split_description =
        manifest.is_temporal() ? ""
        : manifest.arrays.contains(arrays::kEdgeSplits)
            ? ", with the edges split as given"
            : fmt::format(", with the edges split 85/5/10 at random with {}",
                          "split-seed"_option.with_value(fmt::to_string(options_.input.split_seed)));
    std::vector lines{fmt::format("task: links{}{}: {} train, {} valid, {} test", endpoints,
                                  split_description, training_edges_.global_count,
                                  count_examples(Split::valid), count_examples(Split::test))};
    if (manifest.is_temporal())
      lines.emplace_back(options_.is_temporal
                             ? "times: each edge is predicted from the rows before its time"
                             : "times: used only for the split; the training edges form one graph");
    if (manifest.directed && options_.scorer == ScorerKind::dot && !target_.is_bipartite() &&
        !options_.is_temporal)
      lines.push_back(
          fmt::format("scorer: dot gives both directions of a pair the same score; see {}", "scorer"_option));
    for (const auto& [split, evaluation] : evaluations_)
      std::ranges::copy(evaluation->list_notes(), std::back_inserter(lines));
    return lines;
  }

  at::Tensor compute_loss(const at::Tensor& outputs, const Examples& examples) const override {
    return compute_link_loss(options_.link, target_, scorer_, outputs, examples);
  }

  int64_t count_examples(Split split) const override {
    return split == Split::train ? training_edges_.global_count : evaluations_.at(split)->count_edges();
  }

  nlohmann::json evaluate(ModelRunner& runner, Split split, Report* /*report*/) const override {
    return evaluations_.at(split)->evaluate(runner, scorer_);
  }

 private:
  LinkSampler make_sampler(Split split, int64_t negatives_per_edge) const {
    return LinkSampler(share_, target_, history_)
        .with_negatives({group_, share_, target_, split}, negatives_per_edge);
  }

  void split_events(const TaskInputs& inputs) {
    const Events events = list_events(group_, share_, target_);
    history_ = make_event_history(group_, share_, options_, events);
    require(events.splits.defined(), "the graph has times, but no edge split");
    const auto list_examples = [&](Split split) {
      return make_event_examples(
          group_, events,
          find_positions(
              events.splits.eq(static_cast<int>(split)).logical_and(events.sources.ne(events.destinations))));
    };
    training_edges_ = list_examples(Split::train);
    for (const Split split : {Split::valid, Split::test})
      evaluations_[split] =
          make_temporal_link_evaluation(inputs, list_examples(split), make_sampler(split, 1));
  }

  const Group& group_;
  const Share& share_;
  const TrainOptions& options_;
  TargetRelation target_;
  Scorer scorer_;
  std::shared_ptr<const EventHistory> history_;
  Examples training_edges_;
  std::map<Split, std::unique_ptr<LinkEvaluation>> evaluations_;
};

}  // namespace

std::unique_ptr<Task> make_link_task(const TaskInputs& inputs) { return std::make_unique<LinkTask>(inputs); }

}  // namespace shardsage
