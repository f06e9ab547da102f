#include <ATen/ops/searchsorted.h>
#include <shardsage/sampler/link/excluded_edges.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

namespace shardsage {
namespace {

constexpr int64_t kDestinationStride = int64_t{1} << 32;

at::Tensor make_sorted_edge_keys(const at::Tensor& endpoints) {
  const auto endpoint = as_span<const NodeId>(endpoints);
  std::vector<int64_t> edge_keys;
  for (size_t i = 0; i < endpoint.size(); ++i) {
    if (endpoint[i] >= 0) edge_keys.push_back(endpoint[i] * kDestinationStride + endpoint[i ^ 1]);
  }
  std::ranges::sort(edge_keys);
  return to_tensor(edge_keys);
}

Ragged select_entries(const Ragged& sampled, const at::Tensor& indptr, const at::Tensor& entries) {
  return {indptr, gather_rows(Ragged{{}, sampled.values}, entries).values};
}

}  // namespace

ExcludedEdges::ExcludedEdges(const at::Tensor& endpoints, std::array<int32_t, 2> relations)
    : edge_keys_(make_sorted_edge_keys(endpoints)),
      first_edge_index_(edge_keys_.div(kDestinationStride, "trunc").to(at::kInt)),
      relations_(relations) {}

Ragged ExcludedEdges::remove_from(const Ragged& sampled, const at::Tensor& destinations,
                                  const at::Tensor& relations) const {
  if (!destinations.is_cpu()) return remove_on_gpu(sampled, destinations, relations);
  const auto edge_keys = as_span<const int64_t>(edge_keys_);
  const auto destination = as_span<const NodeId>(destinations);
  const auto indptr = as_span<const int64_t>(sampled.indptr);
  const auto source = as_span<const NodeId>(sampled.values[0]);
  const auto relation = as_span<const int32_t>(relations);
  std::vector<uint8_t> is_excluded(source.size());
  const at::Tensor kept_indptr = compute_indptr(destination.size(), [&](int64_t i) {
    int64_t count = indptr[i + 1] - indptr[i];
    const Row first = first_edge_index_.find(destination[i]);
    if (first < 0) return count;
    const int64_t key_base = destination[i] * kDestinationStride;
    const auto last =
        std::lower_bound(edge_keys.begin() + first, edge_keys.end(), key_base + kDestinationStride);
    for (int64_t entry = indptr[i]; entry < indptr[i + 1]; ++entry) {
      if (!relation.empty() && relation[entry] != relations_[0] && relation[entry] != relations_[1]) continue;
      is_excluded[entry] = std::binary_search(edge_keys.begin() + first, last, key_base + source[entry]);
      count -= is_excluded[entry];
    }
    return count;
  });
  return select_entries(sampled, kept_indptr,
                        find_positions(source.size(), [&](int64_t e) { return is_excluded[e] == 0; }));
}

Ragged ExcludedEdges::remove_on_gpu(const Ragged& sampled, const at::Tensor& destinations,
                                    const at::Tensor& relations) const {
  const at::Tensor& sources = sampled.values[0];
  const at::Tensor edge_keys = to_device(edge_keys_, sources.device());
  const at::Tensor sampled_keys = gather_rows(destinations, expand_indptr(sampled.indptr, sources.numel()))
                                      .to(at::kLong)
                                      .mul_(kDestinationStride)
                                      .add_(sources);
  const at::Tensor keep_mask =
      at::searchsorted(edge_keys, sampled_keys).eq(at::searchsorted(edge_keys, sampled_keys.add(1)));
  if (relations.defined())
    keep_mask.logical_or_(relations.ne(relations_[0]).logical_and_(relations.ne(relations_[1])));
  return select_entries(sampled, compute_indptr(keep_mask).index_select(0, sampled.indptr),
                        find_positions(keep_mask));
}

}  // namespace shardsage
