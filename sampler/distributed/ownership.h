#pragma once

#include <shardsage/base/index_types.h>
#include <shardsage/comm/group.h>

#include <vector>

namespace shardsage {

// Maps node ids to ranks: rank r owns the ids in [starts[r], starts[r + 1]).
struct Ownership {
  // Each rank gets whole parts if the rank count divides the part count; otherwise some parts are split.
  Ownership(const std::vector<int64_t>& part_starts, const Group& group);
  Ownership(std::vector<int64_t> rank_starts, int local_rank);

  bool owns(NodeId id) const {
    return static_cast<uint32_t>(id - first_id) < static_cast<uint32_t>(node_count);
  }
  // The owner rank of each id.
  at::Tensor find_owners(const at::Tensor& ids) const;
  // The positions of the ids that this rank does not own.
  at::Tensor find_remote_positions(const at::Tensor& ids) const;

  std::vector<int64_t> starts;
  // This rank, which owns the ids in [first_id, first_id + node_count).
  int rank;
  int32_t first_id;
  int32_t node_count;
};

}  // namespace shardsage
