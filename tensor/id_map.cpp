#include <shardsage/tensor/cuda/index_kernels.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>

#include <bit>
#include <numeric>

namespace shardsage {
namespace {

at::Tensor allocate_empty_slots(int64_t capacity, at::Device device) {
  const int log2_capacity = std::bit_width(static_cast<uint64_t>(capacity + capacity / 2 + 1));
  if (!device.is_cpu())
    return allocate_pooled({int64_t{1} << log2_capacity}, at::kLong, device).fill_(IdHashTable::kEmpty);
  return tabulate<int64_t>(int64_t{1} << log2_capacity, [](int64_t) { return IdHashTable::kEmpty; });
}

IdHashTable make_hash_table(const at::Tensor& storage) {
  return {storage.data_ptr<int64_t>(), std::countr_zero(static_cast<uint64_t>(storage.numel()))};
}

// For each id, the position of its first occurrence.
at::Tensor find_first_positions(const at::Tensor& ids, const at::Tensor& times, int64_t capacity) {
  // Storing each id's slot avoids a second probe sequence.
  const auto id = as_span<const int32_t>(ids);
  const at::Tensor storage = allocate_empty_slots(capacity, at::kCPU);
  const IdHashTable table = make_hash_table(storage);
  const at::Tensor slots =
      times.defined() ? tabulate<int32_t>(id.size(),
                                          [&, time = as_span<const int64_t>(times)](int64_t i) {
                                            return table.insert_pair(id.data(), time.data(), i);
                                          })
                      : tabulate<int32_t>(id.size(), [&](int64_t i) { return table.insert(id[i], i); });
  return tabulate<int32_t>(id.size(), [&, slot = as_span<const int32_t>(slots)](int64_t i) {
    return table.get_position(slot[i]);
  });
}

UniqueIds unique_on_gpu(const at::Tensor& ids, int64_t prefix_length, const at::Tensor& times,
                        int64_t capacity) {
  const at::Device device = ids.device();
  const gpu::UniqueKeys keys{as_span<const int32_t>(ids, device).data(),
                             as_span<const int64_t>(times, device).data(), ids.numel()};
  const at::Tensor storage = allocate_empty_slots(capacity, device);
  const at::Tensor first_positions = allocate_pooled(ids.sizes(), at::kInt, device);
  const at::Tensor counts = allocate_pooled({ids.numel() + 1}, at::kInt, device);
  const gpu::FirstOccurrences marks{first_positions.data_ptr<int32_t>(), counts.data_ptr<int32_t>()};
  gpu::mark_first_occurrences(device, make_hash_table(storage), keys, prefix_length, marks);
  UniqueIds result{allocate_pooled({read_last_element(counts.cumsum_(0))}, at::kInt, device),
                   allocate_pooled(ids.sizes(), at::kInt, device)};
  if (times.defined()) result.times = allocate_pooled(result.ids.sizes(), at::kLong, device);
  gpu::compact_first_occurrences(device, keys, marks,
                                 {result.ids.data_ptr<int32_t>(), result.inverse.data_ptr<int32_t>(),
                                  as_span<int64_t>(result.times, device).data()});
  return result;
}

}  // namespace

IdHashMap::IdHashMap(const at::Tensor& ids)
    : storage_(allocate_empty_slots(ids.numel(), ids.device())), table_(make_hash_table(storage_)) {
  const auto id = as_span<const int32_t>(ids, ids.device());
  if (!ids.is_cpu()) {
    gpu::insert_ids(ids.device(), table_, id);
    return;
  }
  parallel_for(id.size(), kIndexGrain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) table_.insert(id[i], i);
  });
}

at::Tensor IdHashMap::find(const at::Tensor& ids) const {
  const auto id = as_span<const int32_t>(ids, storage_.device());
  if (ids.is_cpu()) return tabulate<int32_t>(id.size(), [&](int64_t i) { return find(id[i]); });
  at::Tensor positions = allocate_pooled(ids.sizes(), at::kInt, ids.device());
  gpu::find_ids(ids.device(), table_, id, positions.data_ptr<int32_t>());
  return positions;
}

void IdHashMap::move_to(at::Device device) {
  storage_ = storage_.to(device);
  table_ = make_hash_table(storage_);
}

UniqueIds unique_with_inverse(const at::Tensor& ids, int64_t prefix_length, const at::Tensor& times,
                              int64_t id_count) {
  // The margin keeps probe sequences short when nearly all ids occur.
  const int64_t capacity = times.defined() ? ids.numel() : std::min(ids.numel(), 2 * id_count);
  if (!ids.is_cpu()) return unique_on_gpu(ids, prefix_length, times, capacity);
  const at::Tensor first_positions = find_first_positions(ids, times, capacity);
  const auto first_position = as_span<int32_t>(first_positions);
  std::iota(first_position.begin(), first_position.begin() + prefix_length, 0);
  const at::Tensor unique_positions =
      find_positions(first_position.size(), [first_position](int64_t i) { return first_position[i] == i; });
  const at::Tensor unique_row_by_position = allocate_pooled({ids.numel()}, at::kInt);
  scatter_rows(unique_row_by_position, unique_positions, make_range(0, unique_positions.numel()));
  return {gather_rows(ids, unique_positions), gather_rows(unique_row_by_position, first_positions),
          times.defined() ? gather_rows(times, unique_positions) : times};
}

}  // namespace shardsage
