#include <ATen/ops/searchsorted.h>
#include <shardsage/sampler/distributed/node_type_map.h>
#include <shardsage/tensor/csr.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/lower_bound.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

NodeTypeMap::NodeTypeMap(const Manifest& manifest) : type_count_(std::ssize(manifest.node_types)) {
  const std::vector<int64_t>& starts = manifest.type_starts;
  const int64_t range_count = std::ssize(starts) - 1;
  range_ends_ = tabulate<int32_t>(range_count, [&](int64_t range) { return starts[range + 1]; });
  range_types_ = tabulate<int32_t>(range_count, [&](int64_t range) { return range % type_count_; });
  range_shifts_ = tabulate<int32_t>(range_count, [&](int64_t range) {
    return manifest.count_type_nodes_before(range % type_count_, starts[range]) - starts[range];
  });
}

at::Tensor NodeTypeMap::find_ranges(const at::Tensor& ids) const {
  if (!ids.is_cpu())
    return at::searchsorted(to_device(range_ends_, ids.device()), ids, /*out_int32=*/true, /*right=*/true);
  const auto id = as_span<const NodeId>(ids);
  const auto ends = as_span<const int32_t>(range_ends_);
  at::Tensor ranges = allocate_pooled(ids.sizes(), at::kInt);
  int32_t* out = ranges.data_ptr<int32_t>();
  parallel_for(std::ssize(id), kIndexGrain, [=](int64_t begin, int64_t end) {
    // The sources of one relation's edges are consecutive, and mostly in one range.
    for (int64_t i = begin; i < end;) {
      const auto range =
          static_cast<int32_t>(find_lower_bound(ends.data(), 0, std::ssize(ends), int64_t{id[i]} + 1));
      const int32_t first_id = range > 0 ? ends[range - 1] : 0;
      const int32_t end_id = ends[range];
      out[i++] = range;
      for (; i < end && id[i] >= first_id && id[i] < end_id; ++i) out[i] = range;
    }
  });
  return ranges;
}

at::Tensor NodeTypeMap::find_types(const at::Tensor& ids) const {
  return gather_rows(to_device(range_types_, ids.device()), find_ranges(ids));
}

IdsByType NodeTypeMap::group_by_type(const at::Tensor& ids) const {
  const at::Device device = ids.device();
  const at::Tensor ranges = find_ranges(ids);
  const Csr groups = coo_to_csr(gather_rows(to_device(range_types_, device), ranges), ranges, type_count_);
  IdsByType grouped{.ids = gather_rows(ids, groups.edge_ids),
                    .positions = allocate_pooled(ids.sizes(), at::kInt, device)};
  grouped.type_rows = gather_rows(to_device(range_shifts_, device), groups.indices).add_(grouped.ids);
  scatter_rows(grouped.positions, groups.edge_ids, make_range(0, ids.numel(), device));
  const at::Tensor offsets = read_to_host(groups.indptr);
  std::ranges::copy(as_span<const int64_t>(offsets), std::back_inserter(grouped.offsets));
  return grouped;
}

}  // namespace shardsage
