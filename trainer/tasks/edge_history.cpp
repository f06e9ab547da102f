#include <shardsage/base/error.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/trainer/tasks/edge_history.h>

namespace shardsage {
namespace {

// One-hot classes, or numbers on the scale of the model's outputs. A missing label gives zeros.
at::Tensor encode_history_labels(const ExampleInfo& info, const TrainOptions& options, const Events& events,
                                 const HistoryLabels& labels) {
  constexpr double kMaxDeviations = 5;
  const int64_t count = count_history_labels(std::ssize(labels.names));
  at::Tensor values = allocate_pooled({events.size(), count}).fill_(NAN);
  if (count == 0) return values;
  require(info.label_kind != LabelKind::none,
          "the model reads the labels of earlier edges, but the graph has no edge labels: see {}",
          "edge-label-column"_option);
  for (int64_t column = 0; column < count; ++column) {
    const int64_t index =
        std::ranges::find(info.label_names, labels.names[column]) - info.label_names.begin();
    if (index == std::ssize(info.label_names)) continue;
    values.select(1, column).copy_(info.label_kind == LabelKind::classes ? events.labels.eq(index)
                                                                         : events.labels.select(1, index));
  }
  if (!labels.scaling.scale.empty())
    values =
        labels.scaling.to_outputs(options.label_transform == LabelTransform::log ? values.log() : values);
  return values.to(at::kFloat).clamp(-kMaxDeviations, kMaxDeviations).nan_to_num();
}

}  // namespace

std::shared_ptr<const EventHistory> make_event_history(const Group& group, const Share& share,
                                                       const TrainOptions& options, const Events& events,
                                                       const HistoryLabels& labels) {
  if (!options.is_temporal) return {};
  const int64_t untimed_count = all_reduce_scalar(
      group, events.times.defined() ? events.times.eq(kNoTime).sum().item<int64_t>() : events.size());
  require(untimed_count == 0,
          "the model predicts from times, but {} of the edges to predict have none: see {}", untimed_count,
          "time-column"_option);
  return std::make_shared<const EventHistory>(
      group, share.ownership, events,
      encode_history_labels(share.manifest.edge_examples, options, events, labels));
}

}  // namespace shardsage
