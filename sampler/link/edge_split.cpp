#include <ATen/ops/cat.h>
#include <shardsage/base/random.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/edge_filter.h>
#include <shardsage/sampler/link/edge_split.h>
#include <shardsage/sampler/link/target_relation.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

namespace shardsage {
namespace {

at::Tensor sample_edge_splits(const Share& share, RandomKey key) {
  const auto indptr = as_span<const int64_t>(share.adjacency.indptr);
  const auto input_indices = as_span<const InputIndex>(share.input_indices);
  const auto sources = as_span<const InputIndex>(share.neighbor_input_indices);
  at::Tensor splits = allocate_unpooled(share.adjacency.indices.sizes(), at::kByte);
  const auto out = as_span<uint8_t>(splits);
  parallel_for_segments(indptr, kIndexGrain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t edge = indptr[row]; edge < indptr[row + 1]; ++edge) {
        const auto [low, high] = std::minmax(input_indices[row], sources[edge]);
        const uint64_t percent = key.derive(low).derive(high).uniform_int(100);
        out[edge] = static_cast<uint8_t>(percent < 85   ? Split::train
                                         : percent < 90 ? Split::valid
                                                        : Split::test);
      }
    }
  });
  return splits;
}

// Self-loops are never held out, because they are never prediction targets.
void move_to_held_out(Share& share, const TargetRelation& target, Split first_split) {
  const EdgeRelations relations(share);
  const auto splits = as_span<const uint8_t>(share.edge_splits);
  const auto neighbors = as_span<const NodeId>(share.adjacency.indices);
  const at::Tensor mask = compute_edge_mask(share, [&](int64_t row, int64_t edge) {
    const auto split = static_cast<Split>(splits[edge]);
    return (split == Split::none || split >= first_split) && target.contains(relations[edge]) &&
           neighbors[edge] != share.ownership.first_id + row;
  });
  share.held_out = select_edges(share, mask);
  remove_edges(share, mask);
}

// Removes the edges from `end_time` on, except those of the relations for which is_exempt() is true.
void remove_later_edges(Share& share, Time end_time, const auto& is_exempt) {
  if (!share.edge_times.defined()) return;
  const EdgeRelations relations(share);
  const auto times = as_span<const Time>(share.edge_times);
  remove_edges_if(share, [&](int64_t /*row*/, int64_t edge) {
    return times[edge] >= end_time && !is_exempt(relations[edge]);
  });
}

// Collective. Self-loops do not count.
at::Tensor count_out_edges(const Group& group, const Share& share) {
  at::Tensor in_degrees = count_non_loop_in_edges(share);
  if (!share.manifest.directed) return in_degrees;
  // It starts at minus the number of self-loops.
  const at::Tensor out_degrees = in_degrees.sub(share.adjacency.indptr.diff()).to(at::kInt);
  const auto degrees = as_span<int32_t>(out_degrees);
  const at::Tensor& sources = share.adjacency.indices;
  for_each_chunk(group, sources.numel(), kEdgesPerExchange, [&](int64_t begin, int64_t end) {
    const OwnerExchange exchange(group, share.ownership, sources.slice(0, begin, end));
    for (const Row row : as_span<const Row>(exchange.get_requested_rows())) ++degrees[row];
  });
  return out_degrees;
}

// The edges of both operands, sorted by row and then by relation.
LocalEdges merge_edges(LocalEdges first, LocalEdges second, int64_t relation_count) {
  const at::Tensor rows = at::cat({compute_edge_rows(first.adjacency), compute_edge_rows(second.adjacency)});
  at::Tensor order = make_range(0, rows.numel());
  if (first.relations.defined())
    order =
        coo_to_csr(at::cat({first.relations, second.relations}).to(at::kInt), order, relation_count).indices;
  const Csr by_row = coo_to_csr(gather_rows(rows, order), order, first.adjacency.row_count());
  first.adjacency.indptr = by_row.indptr;
  const auto second_columns = second.list_edge_columns();
  for (size_t i = 0; at::Tensor* column : first.list_edge_columns()) {
    if (column->defined()) *column = gather_rows(at::cat({*column, *second_columns[i]}), by_row.indices);
    ++i;
  }
  return first;
}

}  // namespace

void hold_out_edges(const Group& group, Share& share, uint64_t seed, const EdgeSplitOptions& options) {
  const TargetRelation target(share.manifest, options.edge_type);
  if (options.end_time) {
    remove_later_edges(share, *options.end_time, [](int32_t /*relation*/) { return false; });
  } else {
    if (!share.edge_splits.defined()) share.edge_splits = sample_edge_splits(share, RandomKey(seed));
    move_to_held_out(share, target, options.first_split);
    if (share.manifest.valid_from != kNoTime)
      remove_later_edges(share, share.manifest.valid_from,
                         [&](int32_t relation) { return target.contains(relation); });
  }
  // The remaining edges are a static graph.
  share.edge_times = share.held_out.edge_times = at::Tensor();
  share.out_degrees = count_out_edges(group, share);
}

Share restore_validation_edges(const Group& group, const Share& share) {
  Share restored = share;
  restored.device_copy.reset();
  static_cast<LocalEdges&>(restored) = merge_edges(
      share, select_edges(share.held_out, share.held_out.edge_splits.eq(static_cast<int>(Split::valid))),
      std::ssize(share.manifest.relations));
  restored.out_degrees = count_out_edges(group, restored);
  restored.in_degrees = count_non_loop_in_edges(restored);
  if (share.device_copy) restored.copy_to_device(share.get_sampling_device());
  return restored;
}

}  // namespace shardsage
