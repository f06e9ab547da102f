#include <shardsage/sampler/features/device_cache.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

DeviceRowCache::DeviceRowCache(const at::Tensor& table, const at::Tensor& rows, at::Device device)
    : cached_rows_(allocate_pooled({rows.numel(), table.size(1)}, table.scalar_type(), device)),
      slots_(allocate_unpooled({table.size(0)}, at::kInt).fill_(-1)) {
  constexpr int64_t kTransferBytes = 8 << 20;
  const int64_t chunk_size = ceil_div(kTransferBytes, table.size(1) * table.element_size());
  for (int64_t begin = 0; begin < rows.numel(); begin += chunk_size) {
    const int64_t end = begin + chunk_size;
    cached_rows_.slice(0, begin, end).copy_(gather_rows(table, rows.slice(0, begin, end)));
  }
  scatter_rows(slots_, rows, make_range(0, rows.numel()));
}

Rows DeviceRowCache::transfer_rows(const Rows& rows, at::Device device) const {
  if (rows.device() == device) return rows;
  if (rows.width() == 0) return allocate_pooled({rows.size(), 0}, at::kFloat, device);
  if (rows.is_sparse()) return rows.map([&](const at::Tensor& tensor) { return to_device(tensor, device); });
  const at::ScalarType dtype = rows.table().scalar_type();
  const at::Tensor cached =
      cached_rows_.defined() ? cached_rows_ : allocate_pooled({0, rows.width()}, dtype, device);
  const auto row = as_span<const Row>(rows.index());
  const auto slots = as_span<const int32_t>(slots_);
  const at::Tensor index = tabulate<int32_t>(
      row.size(), [&](int64_t i) { return row[i] < std::ssize(slots) ? slots[row[i]] : -1; });
  const at::Tensor misses = find_positions(index.lt(0));
  const UniqueIds copied = unique_with_inverse(gather_rows(rows.index(), misses));
  scatter_rows(index, misses, copied.inverse.add(cached.size(0)));
  const at::Tensor pinned = allocate_pinned({copied.ids.numel(), rows.width()}, dtype);
  Rows::view(rows.table(), rows.remote_table(), copied.ids).copy_to(pinned);
  return Rows::view(cached, to_device(pinned, device), to_device(index, device));
}

}  // namespace shardsage
