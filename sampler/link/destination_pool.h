#pragma once

#include <shardsage/sampler/link/target_relation.h>
#include <shardsage/sampler/share.h>

namespace shardsage {

// The nodes from which negative samples are drawn, in an order that does not depend on the ranks. They are
// the nodes of the destination's type. In a graph with times, they are only those with a target edge in
// `last_split` or an earlier split, so that later rows cannot change the samples.
class DestinationPool {
 public:
  // Collective. `share` must outlive the pool.
  DestinationPool(const Group& group, const Share& share, const TargetRelation& target, Split last_split);

  int64_t size() const { return size_; }
  // Collective. The node id at each of the int32 `positions`, which are in [0, size()).
  at::Tensor find_ids(const Group& group, const at::Tensor& positions) const;
  // find_ids() then takes and returns tensors on `device`.
  void move_to(at::Device device) { ids_ = ids_.to(device); }

 private:
  const Share& share_;
  // This rank's shard of a table of node ids, of which the pool is the range [first_, first_ + size_).
  at::Tensor ids_;
  int64_t first_ = 0;
  int64_t size_ = 0;
};

}  // namespace shardsage
