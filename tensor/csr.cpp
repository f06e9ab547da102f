#include <ATen/ops/searchsorted.h>
#include <shardsage/tensor/csr.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

#include <bit>
#include <numeric>

namespace shardsage {
namespace {

constexpr int64_t kMaxSingleBucketSize = 1 << 16;

at::Tensor reorder_by_edge_id(const Csr& csr, const at::Tensor& by_entry) {
  if (!csr.edge_ids.defined()) return by_entry;
  at::Tensor by_edge = allocate_pooled(by_entry.sizes(), at::kInt, by_entry.device());
  scatter_rows(by_edge, csr.edge_ids, by_entry);
  return by_edge;
}

struct CooEntry {
  int32_t row;
  int32_t column;
  int32_t edge_id;
};

struct CooEdges {
  const int32_t* rows;
  const int32_t* columns;
  const int32_t* edge_ids;
  int64_t count;

  CooEntry operator[](int64_t e) const {
    return {rows[e], columns[e], edge_ids != nullptr ? edge_ids[e] : static_cast<int32_t>(e)};
  }
};

struct IndexRange {
  int64_t begin;
  int64_t end;
};

// Calls visit(entry, counter) for each entry in `range`, and increments `counter`, which is
// counters[entry.row >> shift]. A counter stays in a register during a run of entries, because incrementing
// it in memory would make each entry wait for the previous one's store.
template <class Entries, class Counter, class Visit>
void count_entries(const Entries entries, IndexRange range, int shift, Counter* counters, const Visit visit) {
  for (int64_t i = range.begin; i < range.end;) {
    const int32_t key = entries[i].row >> shift;
    Counter counter = counters[key];
    for (; i < range.end && entries[i].row >> shift == key; ++i) visit(entries[i], counter++);
    counters[key] = counter;
  }
}

constexpr auto kOnlyCount = [](const CooEntry& /*entry*/, int64_t /*counter*/) {};

struct RowBuckets {
  std::vector<int64_t> starts;
  at::Tensor storage;

  CooEntry* entries() const { return reinterpret_cast<CooEntry*>(storage.data_ptr<int32_t>()); }
};

// Stably sorts the edges into buckets by row >> shift. Each entry carries its column and edge id, which
// avoids random reads later.
RowBuckets sort_into_buckets(const CooEdges& edges, int64_t bucket_count, int shift) {
  const int64_t grain = std::max(kIndexGrain, ceil_div(edges.count, 4 * get_thread_count()));
  const int64_t chunk_count = ceil_div(edges.count, grain);
  std::vector<int64_t> next(bucket_count * chunk_count + 1);
  parallel_for(edges.count, grain, [&](int64_t begin, int64_t end) {
    std::vector<int64_t> counts(bucket_count);
    count_entries(edges, {begin, end}, shift, counts.data(), kOnlyCount);
    for (int64_t bucket = 0; bucket < bucket_count; ++bucket)
      next[bucket * chunk_count + begin / grain] = counts[bucket];
  });
  exclusive_scan(next);
  RowBuckets sorted{.storage = allocate_pooled({edges.count, 3}, at::kInt)};
  for (int64_t bucket = 0; bucket <= bucket_count; ++bucket)
    sorted.starts.push_back(next[bucket * chunk_count]);
  parallel_for(edges.count, grain, [&, edges, shift](int64_t begin, int64_t end) {
    std::vector<CooEntry*> cursors(bucket_count);
    for (int64_t bucket = 0; bucket < bucket_count; ++bucket)
      cursors[bucket] = sorted.entries() + next[bucket * chunk_count + begin / grain];
    count_entries(edges, {begin, end}, shift, cursors.data(),
                  [](const CooEntry& entry, CooEntry* cursor) { *cursor = entry; });
  });
  return sorted;
}

// Sorts the entries in `positions` by row into the same positions of `out`. They must be exactly the entries
// of `rows`.
template <class Entries>
void sort_bucket(const Entries entries, IndexRange positions, IndexRange rows, const Csr& out) {
  // indptr[r + 1] first holds the length of row r and then its write position, so it ends as the start of row
  // r + 1.
  int64_t* next = out.indptr.data_ptr<int64_t>() + 1;
  int32_t* columns = out.indices.data_ptr<int32_t>();
  int32_t* edge_ids = out.edge_ids.data_ptr<int32_t>();
  std::fill(next + rows.begin, next + rows.end, 0);
  count_entries(entries, positions, 0, next, kOnlyCount);
  std::exclusive_scan(next + rows.begin, next + rows.end, next + rows.begin, positions.begin);
  count_entries(entries, positions, 0, next, [=](const CooEntry& entry, int64_t position) {
    columns[position] = entry.column;
    edge_ids[position] = entry.edge_id;
  });
}

Csr coo_to_csr_on_gpu(const at::Tensor& rows, const at::Tensor& columns, int64_t row_count,
                      const at::Tensor& edge_ids) {
  const auto [sorted, order] = rows.sort(/*stable=*/std::optional(true), 0, false);
  return {at::searchsorted(sorted, make_range(0, row_count + 1, rows.device())),
          columns.index_select(0, order),
          edge_ids.defined() ? edge_ids.index_select(0, order) : order.to(at::kInt)};
}

}  // namespace

// A two-pass stable counting sort, first into buckets of rows and then within each bucket. It needs no
// atomics, and its counters stay in cache. An input that fits in cache is sorted as a single bucket.
Csr coo_to_csr(const at::Tensor& rows, const at::Tensor& columns, int64_t row_count,
               const at::Tensor& edge_ids) {
  if (!rows.is_cpu()) return coo_to_csr_on_gpu(rows, columns, row_count, edge_ids);
  const CooEdges edges{as_span<const int32_t>(rows).data(), as_span<const int32_t>(columns).data(),
                       as_span<const int32_t>(edge_ids).data(), rows.numel()};
  Csr result{allocate_pooled({row_count + 1}, at::kLong), allocate_pooled({edges.count}, at::kInt),
             allocate_pooled({edges.count}, at::kInt)};
  result.indptr.data_ptr<int64_t>()[0] = 0;
  if (edges.count + row_count <= kMaxSingleBucketSize) {
    sort_bucket(edges, {0, edges.count}, {0, row_count}, result);
    return result;
  }
  constexpr int kBucketBits = 8;
  const int shift = std::max<int>(0, std::bit_width(static_cast<uint64_t>(row_count)) - kBucketBits);
  const RowBuckets buckets = sort_into_buckets(edges, ceil_div(row_count, int64_t{1} << shift), shift);
  parallel_for_segments(buckets.starts, kIndexGrain, [&](int64_t begin, int64_t end) {
    for (int64_t bucket = begin; bucket < end; ++bucket) {
      sort_bucket(buckets.entries(), {buckets.starts[bucket], buckets.starts[bucket + 1]},
                  {bucket << shift, std::min(row_count, (bucket + 1) << shift)}, result);
    }
  });
  return result;
}

Csr transpose(const Csr& csr, int64_t column_count) {
  return coo_to_csr(csr.indices, expand_indptr(csr.indptr, csr.entry_count()), column_count, csr.edge_ids);
}

Csr add_diagonal(const Csr& csr) {
  const at::Device device = csr.device();
  const int64_t row_count = csr.row_count();
  const int64_t entry_count = csr.entry_count();
  const at::Tensor indptr = csr.indptr.add(make_range(0, row_count + 1, device));
  const at::Tensor shifted_positions =
      expand_indptr(csr.indptr, entry_count).add_(make_range(0, entry_count, device));
  const at::Tensor diagonal_positions = indptr.slice(0, 1).sub(1).to(at::kInt);
  const auto insert_diagonal = [&](const at::Tensor& values, int64_t first_diagonal_value) {
    at::Tensor result = allocate_pooled({entry_count + row_count}, at::kInt, device);
    scatter_rows(result, shifted_positions, values);
    scatter_rows(result, diagonal_positions, make_range(first_diagonal_value, row_count, device));
    return result;
  };
  return {indptr, insert_diagonal(csr.indices, 0), insert_diagonal(get_edge_ids(csr), entry_count)};
}

at::Tensor get_edge_ids(const Csr& csr) {
  return csr.edge_ids.defined() ? csr.edge_ids : make_range(0, csr.entry_count(), csr.device());
}

at::Tensor compute_edge_rows(const Csr& csr) {
  return reorder_by_edge_id(csr, expand_indptr(csr.indptr, csr.entry_count()));
}

at::Tensor compute_edge_columns(const Csr& csr) { return reorder_by_edge_id(csr, csr.indices); }

}  // namespace shardsage
