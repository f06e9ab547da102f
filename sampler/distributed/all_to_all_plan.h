#pragma once

#include <shardsage/comm/group.h>
#include <shardsage/tensor/gather.h>

namespace shardsage {

// An all-to-all exchange in which row i is sent to rank destinations[i].
class AllToAllPlan {
 public:
  AllToAllPlan(Group group, const at::Tensor& destinations);

  // Returns the rows that this rank receives, ordered by source rank.
  at::Tensor send(const at::Tensor& rows) const;
  // The reverse exchange. Takes one reply for each received row, and returns the replies to the rows that
  // this rank sent, in their original order.
  Ragged reply(const Ragged& rows) const;

  // Later calls use `group`, which must have the same ranks.
  void set_group(Group group) { group_ = std::move(group); }
  const at::Tensor& get_order() const { return order_; }

 private:
  Group group_;
  // The permutation that sorts the rows by destination rank. Undefined if the group has one rank.
  at::Tensor order_;
  Counts send_counts_;
  Counts receive_counts_;
};

}  // namespace shardsage
