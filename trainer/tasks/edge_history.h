// Builds the EventHistory that the Scorer of a model with times reads.
#pragma once

#include <shardsage/sampler/link/event_history.h>
#include <shardsage/trainer/run/model_metadata.h>

#include <memory>

namespace shardsage {

// The number of label values that the history keeps for each event: one per output, unless they are many.
inline int64_t count_history_labels(int64_t label_count) {
  constexpr int64_t kMaxLabelCount = 16;
  return label_count <= kMaxLabelCount ? label_count : 0;
}

// The labels of a model. Those of the graph are matched to them by name.
struct HistoryLabels {
  std::vector<std::string> names;
  LabelScaling scaling;
};

// Collective. Returns null unless TrainOptions::is_temporal. Fails if an event has no time.
std::shared_ptr<const EventHistory> make_event_history(const Group& group, const Share& share,
                                                       const TrainOptions& options, const Events& events,
                                                       const HistoryLabels& labels = {});

}  // namespace shardsage
