// The members of ShardedTable that dispatch to the tables of the node types.
#include <ATen/ops/cat.h>
#include <shardsage/sampler/features/sharded_table.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

ShardedTable::ShardedTable(Ownership ownership, NodeTypeMap type_map, std::vector<ShardedTable> type_tables)
    : ShardedTable(std::move(ownership), {{}, {allocate_pooled({0, 0})}}, 0) {
  type_map_ = std::move(type_map);
  type_tables_ = std::move(type_tables);
}

ShardedTable ShardedTable::with_type_tables(std::vector<ShardedTable> type_tables) const {
  return {ownership_, type_map_, std::move(type_tables)};
}

IdsByType ShardedTable::group_local_rows(const at::Tensor& rows) const {
  IdsByType grouped = type_map_.group_by_type(rows.add(ownership_.first_id));
  for (size_t type = 0; type < type_tables_.size(); ++type)
    grouped.slice(grouped.type_rows, type).sub_(type_tables_[type].ownership_.first_id);
  return grouped;
}

void ShardedTable::set_embeddings(int64_t type, const at::Tensor& local_rows, const at::Tensor& slots) {
  const IdsByType grouped = group_local_rows(make_range(0, ownership_.node_count));
  const at::Tensor rows = to_device(grouped.slice(grouped.ids, type).sub(ownership_.first_id),
                                    slots.defined() ? slots.device() : at::kCPU);
  ShardedTable& table = type_tables_.at(type);
  table = {table.ownership_,
           {{}, {local_rows}},
           local_rows.size(1),
           to_device(slots.defined() ? gather_rows(slots, rows) : rows, local_rows.device())};
  table.is_embedding_ = true;
}

bool ShardedTable::has_embeddings() const {
  return std::ranges::any_of(type_tables_, &ShardedTable::is_embedding_);
}

Rows ShardedTable::map_types(const IdsByType& grouped, const TypeSelector& select_rows) const {
  std::vector<Rows> parts;
  parts.reserve(type_tables_.size());
  for (size_t type = 0; type < type_tables_.size(); ++type)
    parts.push_back(select_rows(type_tables_[type], grouped.slice(grouped.type_rows, type)));
  return Rows::typed(std::move(parts), grouped.positions);
}

ShardedTable::ConstantRows ShardedTable::fetch_constant_rows(const Group& group, const at::Tensor& ids,
                                                             CacheStatistics* statistics) const {
  if (!has_embeddings()) return {fetch(group, ids, statistics)};
  const IdsByType grouped = type_map_.group_by_type(to_device(ids, device()));
  ConstantRows result{map_types(grouped, [&](const ShardedTable& table, const at::Tensor& rows) {
    return table.is_embedding_ ? Rows(allocate_pooled({rows.numel(), 0}, at::kFloat, device()))
                               : table.fetch(group, rows, statistics);
  })};
  std::vector<at::Tensor> embedding_ids;
  for (size_t type = 0; type < type_tables_.size(); ++type) {
    if (!type_tables_[type].is_embedding_) continue;
    result.embedding_types.push_back(type);
    embedding_ids.push_back(grouped.slice(grouped.ids, type));
  }
  result.embedding_ids = to_device(at::cat(embedding_ids), type_tables_[result.embedding_types[0]].device());
  return result;
}

void ShardedTable::for_each_constant_table(
    const IdsByType& grouped, const std::function<void(ShardedTable&, const at::Tensor&)>& visit) {
  for (size_t type = 0; type < type_tables_.size(); ++type) {
    ShardedTable& table = type_tables_[type];
    if (!table.is_embedding_) visit(table, grouped.slice(grouped.type_rows, type));
  }
}

Rows ShardedTable::transfer_typed_rows(const Rows& rows, at::Device device) const {
  std::vector<Rows> parts;
  parts.reserve(type_tables_.size());
  for (size_t type = 0; type < type_tables_.size(); ++type)
    parts.push_back(type_tables_[type].transfer_rows(rows.parts()[type], device));
  return Rows::typed(std::move(parts), to_device(rows.index(), device));
}

}  // namespace shardsage
