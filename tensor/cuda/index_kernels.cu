#include <shardsage/tensor/cuda/index_kernels.h>
#include <shardsage/tensor/cuda/launch.h>
#include <shardsage/tensor/cuda/segments.h>

namespace shardsage::gpu {

void insert_ids(c10::Device device, IdHashTable table, std::span<const int32_t> ids) {
  const int32_t* id = ids.data();
  for_each(device, ids.size(),
           [=] SHARDSAGE_DEVICE(int64_t i) { table.insert(id[i], static_cast<int32_t>(i)); });
}

void find_ids(c10::Device device, IdHashTable table, std::span<const int32_t> ids, int32_t* positions) {
  const int32_t* id = ids.data();
  for_each(device, ids.size(), [=] SHARDSAGE_DEVICE(int64_t i) { positions[i] = table.find(id[i]); });
}

void mark_first_occurrences(c10::Device device, IdHashTable table, UniqueKeys keys, int64_t prefix_length,
                            FirstOccurrences marks) {
  // first_positions holds each key's slot until all keys have been inserted.
  for_each(device, keys.count, [=] SHARDSAGE_DEVICE(int64_t i) {
    const auto position = static_cast<int32_t>(i);
    marks.first_positions[i] = keys.times != nullptr ? table.insert_pair(keys.ids, keys.times, position)
                                                     : table.insert(keys.ids[i], position);
  });
  for_each(device, keys.count + 1, [=] SHARDSAGE_DEVICE(int64_t item) {
    if (item == 0) {
      marks.counts[0] = 0;
      return;
    }
    const int64_t i = item - 1;
    const int32_t first_position =
        i < prefix_length ? static_cast<int32_t>(i) : table.get_position(marks.first_positions[i]);
    marks.first_positions[i] = first_position;
    marks.counts[item] = first_position == i ? 1 : 0;
  });
}

void compact_first_occurrences(c10::Device device, UniqueKeys keys, FirstOccurrences marks,
                               UniqueOutputs out) {
  for_each(device, keys.count, [=] SHARDSAGE_DEVICE(int64_t i) {
    const int32_t first_position = marks.first_positions[i];
    const int32_t row = marks.counts[first_position];
    out.inverse[i] = row;
    if (first_position != i) return;
    out.ids[row] = keys.ids[i];
    if (keys.times != nullptr) out.times[row] = keys.times[i];
  });
}

void scatter(c10::Device device, int32_t* table, std::span<const int32_t> rows, const int32_t* values) {
  const int32_t* row = rows.data();
  for_each(device, rows.size(), [=] SHARDSAGE_DEVICE(int64_t i) { table[row[i]] = values[i]; });
}

void compute_segment_lengths(c10::Device device, const int64_t* indptr, std::span<const int32_t> rows,
                             int64_t max_length, int64_t* lengths) {
  const int32_t* row = rows.data();
  for_each(device, rows.size() + 1, [=] SHARDSAGE_DEVICE(int64_t i) {
    const int64_t length = i > 0 ? indptr[row[i - 1] + 1] - indptr[row[i - 1]] : 0;
    lengths[i] = length < max_length ? length : max_length;
  });
}

void expand_indptr(c10::Device device, std::span<const int64_t> indptr, std::span<int32_t> segment_ids) {
  const int64_t* indptr_data = indptr.data();
  const int64_t segment_count = std::ssize(indptr) - 1;
  int32_t* segment_id = segment_ids.data();
  for_each(device, segment_ids.size(), [=] SHARDSAGE_DEVICE(int64_t i) {
    segment_id[i] = static_cast<int32_t>(find_segment(indptr_data, segment_count, i));
  });
}

void list_segment_entries(c10::Device device, const int64_t* source_indptr, std::span<const int32_t> rows,
                          const int64_t* output_indptr, std::span<int64_t> entries) {
  const int32_t* row = rows.data();
  const int64_t segment_count = std::ssize(rows);
  int64_t* entry = entries.data();
  for_each(device, entries.size(), [=] SHARDSAGE_DEVICE(int64_t i) {
    const int64_t segment = find_segment(output_indptr, segment_count, i);
    entry[i] = source_indptr[row[segment]] + i - output_indptr[segment];
  });
}

}  // namespace shardsage::gpu
