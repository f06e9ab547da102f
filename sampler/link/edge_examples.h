// Lists edges as Examples, with their destinations as seeds and their sources as targets.
#pragma once

#include <shardsage/sampler/batching/schedule.h>
#include <shardsage/sampler/link/target_relation.h>

namespace shardsage {

// The edges of an event type whose destinations this rank owns, each once. The columns are as in LocalEdges.
struct Events {
  at::Tensor sources;
  at::Tensor destinations;
  at::Tensor edge_indices;
  // Neither direction of an event is visible to a seed that has the event's time.
  at::Tensor times;
  at::Tensor labels;
  at::Tensor splits;

  int64_t size() const { return sources.numel(); }
};

// Collective. `share` must be loaded with ShareOptions::edge_examples.
Events list_events(const Group& group, const Share& share, const TargetRelation& target);

// The Split of each event, with Split::none for those without a label.
at::Tensor find_labeled_splits(const Events& events);

// Collective. The events `rows`, indexed in the order of the input.
Examples make_event_examples(const Group& group, const Events& events, const at::Tensor& rows);

// Collective. The edges that remain in a share that was loaded with ShareOptions::edge_split_seed, without
// their times.
Examples list_training_edges(const Group& group, const Share& share, const TargetRelation& target);

// Collective. A bool for each pair of ids: whether it is linked in any split.
at::Tensor has_edges_between(const Group& group, const Share& share, const TargetRelation& target,
                             const at::Tensor& sources, const at::Tensor& destinations);

}  // namespace shardsage
