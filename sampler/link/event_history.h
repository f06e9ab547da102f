// Features of a node pair at a time, computed from the strictly earlier events of one edge type. Node
// embeddings cannot tell whether two particular nodes have interacted, which is what predicts that they will
// again.
#pragma once

#include <shardsage/sampler/link/edge_examples.h>

namespace shardsage {

// Events, grouped by a local node and a partner, and sorted by time within each group.
class EventIndex {
 public:
  // The arguments have one row per event. `values` is a float32 matrix, and `partners` may be undefined.
  EventIndex(int64_t row_count, const at::Tensor& rows, const at::Tensor& partners, const at::Tensor& times,
             const at::Tensor& edge_indices, const at::Tensor& values);

  static int64_t count_features(int64_t value_count);
  // Writes count_features() values about the group's events before `time`: their number, and for the last 1,
  // 3, 10 and all of them, the age of the oldest and the means of the values.
  void summarize(Row row, NodeId partner, Time time, float* output) const;

 private:
  int64_t value_count_;
  at::Tensor indptr_;
  // Empty if the events are grouped by node alone.
  std::vector<NodeId> partners_;
  std::vector<Time> times_;
  // The inclusive prefix sums of the values within each group.
  std::vector<double> sums_;
};

class EventHistory {
 public:
  // Collective. `values` has a float32 row, which may be empty, for each of `events`. `ownership` must
  // outlive this object.
  EventHistory(const Group& group, const Ownership& ownership, const Events& events,
               const at::Tensor& values);

  static int64_t count_features(int64_t value_count);

  // Collective. `nodes` has a source and then k destinations in each of its n rows, and `times` has n
  // elements. Returns n x k x count_features() summaries of the earlier events: those into and out of each
  // endpoint, and those between the endpoints in each direction. All tensors are on the host.
  at::Tensor compute_features(const Group& group, const at::Tensor& nodes, const at::Tensor& times) const;

 private:
  const Ownership& ownership_;
  int64_t value_count_;
  // The events into each node, out of each node, and into each node from each partner.
  std::vector<EventIndex> indices_;
};

}  // namespace shardsage
