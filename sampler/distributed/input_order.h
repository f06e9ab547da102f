// Moves values between store order and input order without a table of all nodes on any rank. Input indices
// have the same range as node ids, so a table in input order is sharded by the same Ownership.
#pragma once

#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/sampler/share.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

// Collective. Takes a value for each node of the local partition, and returns this rank's shard of all values
// in input order.
at::Tensor reorder_by_input_index(const Group& group, const Share& share, const at::Tensor& values);

// Collective. The values at `positions` of a sharded table, of which this rank's shard is `local_values`.
at::Tensor fetch_values(const Group& group, const Share& share, const at::Tensor& local_values,
                        const at::Tensor& positions);

// Maps input indices to node ids. All calls are collective, and `share` must outlive the map.
class InputIndexMap {
 public:
  InputIndexMap(const Group& group, const Share& share)
      : share_(share),
        ids_(reorder_by_input_index(group, share,
                                    make_range(share.ownership.first_id, share.ownership.node_count))) {}

  at::Tensor find_ids(const Group& group, const at::Tensor& input_indices) const {
    return fetch_values(group, share_, ids_, input_indices);
  }
  // find_ids() then takes and returns tensors on `device`.
  void move_to(at::Device device) { ids_ = ids_.to(device); }

 private:
  const Share& share_;
  at::Tensor ids_;
};

}  // namespace shardsage
