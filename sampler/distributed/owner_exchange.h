// Request and reply exchanges with the ranks that own a list of nodes.
#pragma once

#include <shardsage/comm/group.h>
#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/tensor/gather.h>

namespace shardsage {

// Bounds the size of a message whose length is proportional to the number of edges.
inline constexpr int64_t kEdgesPerExchange = 1 << 20;

// Sends node ids to their owners, and then transfers values in either direction. All calls are collective.
class OwnerExchange {
 public:
  OwnerExchange(const Group& group, const Ownership& ownership, const at::Tensor& ids);

  // The ids that this rank received, as rows of its local partition.
  const at::Tensor& get_requested_rows() const { return requested_rows_; }
  // Takes a value for each of `ids`, and returns a value for each requested row.
  at::Tensor send(const at::Tensor& values) const { return plan_.send(values); }
  // Takes a reply for each requested row, and returns a reply for each of `ids`.
  Ragged reply(const Ragged& rows) const { return plan_.reply(rows); }
  at::Tensor reply(const at::Tensor& values) const { return reply(Ragged{{}, {values}}).values[0]; }
  AllToAllPlan& get_plan() { return plan_; }

 private:
  AllToAllPlan plan_;
  at::Tensor requested_rows_;
};

// The rows for `ids` of a sharded table, of which this rank's shard is `local_rows`.
Ragged fetch_from_owners(const Group& group, const Ownership& ownership, const Ragged& local_rows,
                         const at::Tensor& ids);

}  // namespace shardsage
