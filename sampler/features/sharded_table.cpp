#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/sampler/features/sharded_table.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

// The cache is filled in chunks of this size, because the exchange holds several copies of each row.
constexpr int64_t kFetchChunkBytes = 8 << 20;

}  // namespace

ShardedTable::ShardedTable(Ownership ownership, Ragged local_rows, int64_t dimension, at::Tensor slots)
    : ownership_(std::move(ownership)),
      local_rows_(std::move(local_rows)),
      dimension_(dimension),
      slots_(std::move(slots)),
      cached_rows_(gather_rows(local_rows_, make_range(0, 0, device()))),
      cache_index_(make_range(0, 0, device())) {}

int64_t ShardedTable::dimension() const {
  int64_t dimension = dimension_;
  for (const ShardedTable& table : type_tables_) dimension = std::max(dimension, table.dimension_);
  return dimension;
}

bool ShardedTable::is_sparse() const {
  return local_rows_.indptr.defined() || std::ranges::any_of(type_tables_, &ShardedTable::is_sparse);
}

int64_t ShardedTable::count_local_bytes() const {
  int64_t bytes = local_rows_.indptr.defined() ? local_rows_.indptr.nbytes() : 0;
  for (const at::Tensor& values : local_rows_.values) bytes += values.nbytes();
  for (const ShardedTable& table : type_tables_) bytes += table.is_embedding_ ? 0 : table.count_local_bytes();
  return bytes;
}

int64_t ShardedTable::compute_bytes_per_row() const {
  if (is_typed()) {
    int64_t bytes = 1;
    for (const ShardedTable& table : type_tables_) bytes = std::max(bytes, table.compute_bytes_per_row());
    return bytes;
  }
  if (!is_sparse()) return std::max<int64_t>(1, dimension_ * local_rows_.values[0].element_size());
  return sizeof(int64_t) + (local_rows_.values[0].nbytes() + local_rows_.values[1].nbytes()) /
                               std::max<int64_t>(1, local_rows_.row_count());
}

Rows ShardedTable::select_local_rows(const at::Tensor& rows) const {
  if (is_typed())
    return map_types(group_local_rows(to_device(rows, device())), &ShardedTable::select_local_rows);
  if (dimension_ == 0) return allocate_pooled({rows.numel(), 0}, at::kFloat, device());
  const at::Tensor slots = get_slots(to_device(rows, device()));
  return is_sparse() ? make_sparse_rows(gather_rows(local_rows_, slots))
                     : Rows::view(local_rows_.values[0], {}, slots);
}

Ragged ShardedTable::fetch_uncached(const Group& group, const at::Tensor& ids) const {
  const OwnerExchange exchange(group, ownership_, ids);
  return exchange.reply(gather_rows(local_rows_, get_slots(exchange.get_requested_rows())));
}

ShardedTable::FetchedRows ShardedTable::fetch_through_cache(const Group& group, const at::Tensor& ids,
                                                            CacheStatistics* statistics) const {
  const at::Tensor slots = cache_index_.find(ids);
  const at::Tensor hits = find_positions(slots.ge(0));
  const at::Tensor misses = find_positions(slots.lt(0));
  if (statistics != nullptr) {
    statistics->requests += is_sparse() ? ownership_.find_remote_positions(ids).numel() : ids.numel();
    statistics->hits += hits.numel();
  }
  FetchedRows fetched{concatenate(gather_rows(cached_rows_, gather_rows(slots, hits)),
                                  fetch_uncached(group, gather_rows(ids, misses))),
                      allocate_pooled(ids.sizes(), at::kInt, device())};
  scatter_rows(fetched.positions, hits, make_range(0, hits.numel(), device()));
  scatter_rows(fetched.positions, misses, make_range(hits.numel(), misses.numel(), device()));
  return fetched;
}

// The slot of a remote id is unspecified; the caller overwrites it.
at::Tensor ShardedTable::get_local_slots(const at::Tensor& ids) const {
  if (ownership_.node_count == 0) return allocate_pooled(ids.sizes(), at::kInt, ids.device());
  if (!ids.is_cpu()) return get_slots(ids.sub(ownership_.first_id).clamp_(0, ownership_.node_count - 1));
  const auto id = as_span<const NodeId>(ids);
  return tabulate<Row>(id.size(),
                       [id, slot = as_span<const int32_t>(slots_), first = ownership_.first_id](int64_t i) {
                         const uint32_t row = id[i] - first;
                         return row < slot.size() ? slot[row] : row;
                       });
}

Rows ShardedTable::fetch(const Group& group, const at::Tensor& requested_ids,
                         CacheStatistics* statistics) const {
  const at::Tensor ids = to_device(requested_ids, device());
  if (is_typed()) {
    return map_types(type_map_.group_by_type(ids),
                     [&](const ShardedTable& table, const at::Tensor& type_rows) {
                       return table.fetch(group, type_rows, statistics);
                     });
  }
  if (group.size() == 1 || dimension_ == 0) return select_local_rows(ids);
  if (is_sparse()) {
    const UniqueIds unique_ids = unique_with_inverse(ids);
    const FetchedRows fetched = fetch_through_cache(group, unique_ids.ids, statistics);
    return make_sparse_rows(gather_rows(fetched.rows, gather_rows(fetched.positions, unique_ids.inverse)));
  }
  const at::Tensor index = get_local_slots(ids);
  const at::Tensor remote = ownership_.find_remote_positions(ids);
  const UniqueIds unique_ids = unique_with_inverse(gather_rows(ids, remote));
  const FetchedRows fetched = fetch_through_cache(group, unique_ids.ids, statistics);
  scatter_rows(index, remote,
               gather_rows(fetched.positions, unique_ids.inverse).add_(local_rows_.row_count()));
  return Rows::view(local_rows_.values[0], fetched.rows.values[0], index);
}

void ShardedTable::cache_remote_rows(const Group& group, const at::Tensor& ids) {
  if (is_typed()) {
    return for_each_constant_table(
        type_map_.group_by_type(ids),
        [&](ShardedTable& table, const at::Tensor& type_rows) { table.cache_remote_rows(group, type_rows); });
  }
  if (dimension_ == 0) return;
  const int64_t count = ids.numel();
  if (is_sparse()) {
    cached_rows_ = fetch_uncached(group, ids);
  } else {
    cached_rows_ = {{}, {allocate_unpooled({count, dimension_}, local_rows_.values[0].scalar_type())}};
    for_each_chunk(group, count, ceil_div(kFetchChunkBytes, compute_bytes_per_row()),
                   [&](int64_t begin, int64_t end) {
                     cached_rows_.values[0]
                         .slice(0, begin, end)
                         .copy_(fetch_uncached(group, ids.slice(0, begin, end)).values[0]);
                   });
  }
  cache_index_ = IdHashMap(ids);
}

void ShardedTable::move_to(at::Device device) {
  local_rows_ = local_rows_.to(device);
  cached_rows_ = cached_rows_.to(device);
  cache_index_.move_to(device);
  for (ShardedTable& table : type_tables_) {
    if (!table.is_embedding_) table.move_to(device);
  }
}

void ShardedTable::cache_on_device(const at::Tensor& rows, at::Device device) {
  if (!is_typed()) {
    if (dimension_ > 0 && !is_sparse()) device_cache_ = {local_rows_.values[0], rows, device};
    return;
  }
  for_each_constant_table(group_local_rows(rows), [&](ShardedTable& table, const at::Tensor& type_rows) {
    table.cache_on_device(type_rows, device);
  });
}

}  // namespace shardsage
