#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/link/destination_pool.h>
#include <shardsage/sampler/link/key_positions.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

constexpr int64_t kNoOccurrence = std::numeric_limits<int64_t>::max();

// For each local node, a distinct key of its first occurrence in the target edges up to `last_split`.
at::Tensor find_first_occurrences(const Share& share, const TargetRelation& target, Split last_split) {
  const auto indptr = as_span<const int64_t>(share.adjacency.indptr);
  const auto edge_indices = as_span<const int64_t>(share.edge_indices);
  const auto splits = as_span<const uint8_t>(share.edge_splits);
  const auto neighbors = as_span<const NodeId>(share.adjacency.indices);
  const auto input_indices = as_span<const InputIndex>(share.input_indices);
  const auto source_input_indices = as_span<const InputIndex>(share.neighbor_input_indices);
  const EdgeRelations relations(share);
  return tabulate<int64_t>(share.ownership.node_count, [&](int64_t row) {
    int64_t first = kNoOccurrence;
    for (int64_t edge = indptr[row]; edge < indptr[row + 1]; ++edge) {
      const auto split = static_cast<Split>(splits[edge]);
      if (split == Split::none || split > last_split || !target.links_pair(relations[edge]) ||
          neighbors[edge] == share.ownership.first_id + row)
        continue;
      const bool is_second_endpoint = target.is_symmetric ? source_input_indices[edge] < input_indices[row]
                                                          : relations[edge] == target.forward;
      first = std::min(first, 2 * edge_indices[edge] + (is_second_endpoint ? 1 : 0));
    }
    return first;
  });
}

}  // namespace

DestinationPool::DestinationPool(const Group& group, const Share& share, const TargetRelation& target,
                                 Split last_split)
    : share_(share) {
  if (!share.manifest.is_temporal()) {
    const NodeTypeInfo& type = share.manifest.node_types[target.destination_type];
    ids_ = reorder_by_input_index(group, share,
                                  make_range(share.ownership.first_id, share.ownership.node_count));
    first_ = type.first_input_index;
    size_ = type.node_count;
    return;
  }
  const at::Tensor occurrences = find_first_occurrences(share, target, last_split);
  const at::Tensor rows = find_positions(occurrences.ne(kNoOccurrence));
  const OwnerExchange exchange(group, share.ownership,
                               find_sorted_positions(group, gather_rows(occurrences, rows)).to(at::kInt));
  ids_ = allocate_unpooled({share.ownership.node_count}, at::kInt).zero_();
  scatter_rows(ids_, exchange.get_requested_rows(), exchange.send(share.to_node_ids(rows)));
  size_ = all_reduce_scalar(group, rows.numel());
}

at::Tensor DestinationPool::find_ids(const Group& group, const at::Tensor& positions) const {
  return fetch_values(group, share_, ids_, first_ == 0 ? positions : positions.add(first_));
}

}  // namespace shardsage
