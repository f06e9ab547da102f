#include <ATen/ops/searchsorted.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

std::vector<int64_t> compute_rank_starts(const std::vector<int64_t>& part_starts, int64_t rank_count) {
  std::vector<int64_t> starts;
  const int64_t part_count = std::ssize(part_starts) - 1;
  for (int64_t r = 0; r < rank_count; ++r) {
    const int64_t part = r * part_count / rank_count;
    starts.push_back(part_starts[part] + (part_starts[part + 1] - part_starts[part]) *
                                             (r * part_count % rank_count) / rank_count);
  }
  starts.push_back(part_starts.back());
  return starts;
}

}  // namespace

Ownership::Ownership(const std::vector<int64_t>& part_starts, const Group& group)
    : Ownership(compute_rank_starts(part_starts, group.size()), group.rank()) {}

Ownership::Ownership(std::vector<int64_t> rank_starts, int local_rank)
    : starts(std::move(rank_starts)),
      rank(local_rank),
      first_id(starts[rank]),
      node_count(starts[rank + 1] - first_id) {}

at::Tensor Ownership::find_owners(const at::Tensor& ids) const {
  if (!ids.is_cpu()) {
    const at::Tensor ends = to_device(to_tensor(starts).slice(0, 1).to(at::kInt), ids.device());
    return at::searchsorted(ends, ids, /*out_int32=*/true, /*right=*/true);
  }
  return tabulate<int32_t>(ids.numel(), [&, id = as_span<const NodeId>(ids)](int64_t i) {
    return owns(id[i]) ? rank : std::ranges::upper_bound(starts, int64_t{id[i]}) - starts.begin() - 1;
  });
}

at::Tensor Ownership::find_remote_positions(const at::Tensor& ids) const {
  if (!ids.is_cpu()) return find_positions(ids.lt(first_id).logical_or_(ids.ge(first_id + node_count)));
  return find_positions(ids.numel(),
                        [&, id = as_span<const NodeId>(ids)](int64_t i) { return !owns(id[i]); });
}

}  // namespace shardsage
