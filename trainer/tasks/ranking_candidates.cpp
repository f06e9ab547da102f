#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/ranking_candidates.h>

namespace shardsage {

at::Tensor find_type_rows(const Share& share, int32_t node_type) {
  return share.node_types.defined() ? find_positions(share.node_types.eq(node_type))
                                    : make_range(0, share.ownership.node_count);
}

Csr find_excluded_candidates(const Share& share, const TargetRelation& target, const at::Tensor& ids,
                             const at::Tensor& candidate_rows, std::optional<Split> last_split) {
  const IdHashMap source_positions(ids);
  std::vector<Row> sources;
  std::vector<Row> columns;
  const auto exclude = [&](NodeId source, Row column) {
    const Row position = source_positions.find(source);
    if (position < 0) return;
    sources.push_back(position);
    columns.push_back(column);
  };
  const auto rows = as_span<const Row>(candidate_rows);
  for (Row column = 0; column < std::ssize(rows); ++column)
    exclude(share.ownership.first_id + rows[column], column);
  for (const LocalEdges* edges : {static_cast<const LocalEdges*>(&share), &share.held_out}) {
    if (!last_split || !edges->adjacency.indptr.defined()) continue;
    const auto indptr = as_span<const int64_t>(edges->adjacency.indptr);
    const auto neighbors = as_span<const NodeId>(edges->adjacency.indices);
    const auto splits = as_span<const uint8_t>(edges == &share ? at::Tensor() : edges->edge_splits);
    const EdgeRelations relations(*edges);
    for (Row column = 0; column < std::ssize(rows); ++column) {
      for (int64_t edge = indptr[rows[column]]; edge < indptr[rows[column] + 1]; ++edge) {
        if (target.links_pair(relations[edge]) &&
            (splits.empty() || static_cast<Split>(splits[edge]) <= *last_split))
          exclude(neighbors[edge], column);
      }
    }
  }
  return transpose(coo_to_csr(to_tensor(columns), to_tensor(sources), std::ssize(rows)), ids.numel());
}

}  // namespace shardsage
