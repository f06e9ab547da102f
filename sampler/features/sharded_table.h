#pragma once

#include <shardsage/graph/rows.h>
#include <shardsage/sampler/distributed/node_type_map.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/sampler/features/device_cache.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>

namespace shardsage {

// The number of unique remote rows that were requested, and how many of them were cache hits.
struct CacheStatistics {
  int64_t requests = 0;
  int64_t hits = 0;
};

// A table with one row per node, stored on the node's owner rank: the features, or a hidden layer's output. A
// typed table consists of one table for each node type, and returns typed Rows.
class ShardedTable {
 public:
  // `local_rows` is one dense matrix, or CSR column indices and values. If `slots` is defined, it maps each
  // local node to its row in `local_rows`, and nodes that are never requested need no row.
  ShardedTable(Ownership ownership, Ragged local_rows, int64_t dimension, at::Tensor slots = {});
  // A typed table. The ids of type_tables[t] are the type rows of `type_map`. A type without features has
  // dimension zero.
  ShardedTable(Ownership ownership, NodeTypeMap type_map, std::vector<ShardedTable> type_tables);

  // For a typed table, these three give the maximum over its types.
  int64_t dimension() const;
  bool is_sparse() const;
  int64_t compute_bytes_per_row() const;
  // The size of this rank's rows, without caches.
  int64_t count_local_bytes() const;
  const Ownership& ownership() const { return ownership_; }
  // Empty for a typed table.
  const Ragged& local_rows() const { return local_rows_; }
  at::Device device() const { return local_rows_.values[0].device(); }

  // Collective. Local dense rows are returned as a view, without a copy.
  Rows fetch(const Group& group, const at::Tensor& ids, CacheStatistics* statistics = nullptr) const;
  // `rows` are row indices in the local partition.
  Rows select_local_rows(const at::Tensor& rows) const;

  // Collective. Caches the rows of the remote nodes `ids` on this rank.
  void cache_remote_rows(const Group& group, const at::Tensor& ids);

  // Moves the table and its cache to a GPU.
  void move_to(at::Device device);
  // For a dense table that stays on the host: caches the local rows `rows` on a GPU.
  void cache_on_device(const at::Tensor& rows, at::Device device);
  // Returns the result of fetch() or select_local_rows() on `device`. Each row that is not cached there is
  // copied once.
  Rows transfer_rows(const Rows& rows, at::Device device) const {
    return is_typed() ? transfer_typed_rows(rows, device) : device_cache_.transfer_rows(rows, device);
  }

  bool is_typed() const { return !type_tables_.empty(); }
  const std::vector<ShardedTable>& type_tables() const { return type_tables_; }
  ShardedTable with_type_tables(std::vector<ShardedTable> type_tables) const;
  // Groups rows of the local partition by type. The type rows of the result are local rows of type_tables().
  IdsByType group_local_rows(const at::Tensor& rows) const;

  // Makes the rows of `type` in a typed table a view of learnable embeddings, which are never cached or
  // moved. If `slots` is defined, it maps each row of the local partition to its row in `local_rows`.
  void set_embeddings(int64_t type, const at::Tensor& local_rows, const at::Tensor& slots = {});
  bool has_embeddings() const;

  struct ConstantRows {
    // The part of each of embedding_types has no columns.
    Rows rows;
    std::vector<int64_t> embedding_types;
    // The ids of the rows of those parts, on the device of the embeddings. Undefined without embeddings.
    at::Tensor embedding_ids;
  };
  // Collective. Like fetch(), but does not read embeddings, so the result may be prefetched.
  ConstantRows fetch_constant_rows(const Group& group, const at::Tensor& ids,
                                   CacheStatistics* statistics) const;

 private:
  using TypeSelector = std::function<Rows(const ShardedTable& table, const at::Tensor& type_rows)>;
  Rows map_types(const IdsByType& grouped, const TypeSelector& select_rows) const;
  void for_each_constant_table(const IdsByType& grouped,
                               const std::function<void(ShardedTable&, const at::Tensor&)>& visit);
  Rows transfer_typed_rows(const Rows& rows, at::Device device) const;

  struct FetchedRows {
    Ragged rows;
    at::Tensor positions;
  };
  FetchedRows fetch_through_cache(const Group& group, const at::Tensor& ids,
                                  CacheStatistics* statistics) const;
  Ragged fetch_uncached(const Group& group, const at::Tensor& ids) const;
  at::Tensor get_local_slots(const at::Tensor& ids) const;
  at::Tensor get_slots(const at::Tensor& rows) const {
    return slots_.defined() ? gather_rows(slots_, rows) : rows;
  }
  Rows make_sparse_rows(const Ragged& rows) const {
    return Rows::sparse({rows.indptr, rows.values[0]}, rows.values[1], dimension_);
  }

  Ownership ownership_;
  Ragged local_rows_;
  int64_t dimension_;
  at::Tensor slots_;
  Ragged cached_rows_;
  IdHashMap cache_index_;
  DeviceRowCache device_cache_;
  NodeTypeMap type_map_;
  std::vector<ShardedTable> type_tables_;
  bool is_embedding_ = false;
};

}  // namespace shardsage
