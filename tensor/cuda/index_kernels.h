// GPU indexing kernels. A training step is short enough for the kernel launch count to matter, so each of
// these replaces several LibTorch operators, or one that sorts.
#pragma once

#include <c10/core/Device.h>
#include <shardsage/tensor/id_hash_table.h>

#include <span>

namespace shardsage::gpu {

// Inserts the mapping from ids[i] to i for each i.
void insert_ids(c10::Device device, IdHashTable table, std::span<const int32_t> ids);
void find_ids(c10::Device device, IdHashTable table, std::span<const int32_t> ids, int32_t* positions);

// The intermediate state of unique_with_inverse(). mark_first_occurrences() fills it, the caller replaces
// `counts` by its inclusive prefix sum, and compact_first_occurrences() reads it.
struct FirstOccurrences {
  // For each id, the position of its first occurrence.
  int32_t* first_positions = nullptr;
  // A leading zero and then, for each id, 1 if this is its first occurrence and 0 otherwise.
  int32_t* counts = nullptr;
};
// `times` is null unless the keys are pairs (id, time).
struct UniqueKeys {
  const int32_t* ids = nullptr;
  const int64_t* times = nullptr;
  int64_t count = 0;
};
// The arrays of UniqueIds.
struct UniqueOutputs {
  int32_t* ids = nullptr;
  int32_t* inverse = nullptr;
  int64_t* times = nullptr;
};
// `table` must be empty.
void mark_first_occurrences(c10::Device device, IdHashTable table, UniqueKeys keys, int64_t prefix_length,
                            FirstOccurrences marks);
void compact_first_occurrences(c10::Device device, UniqueKeys keys, FirstOccurrences marks,
                               UniqueOutputs out);

// table[rows[i]] = values[i], for distinct rows.
void scatter(c10::Device device, int32_t* table, std::span<const int32_t> rows, const int32_t* values);

// Writes a leading zero to `lengths`, followed by the segment length of each of `rows`, clamped to
// `max_length`.
void compute_segment_lengths(c10::Device device, const int64_t* indptr, std::span<const int32_t> rows,
                             int64_t max_length, int64_t* lengths);
void expand_indptr(c10::Device device, std::span<const int64_t> indptr, std::span<int32_t> segment_ids);
// Lists the positions under `source_indptr` of the entries of `rows`. Those of rows[i] are written to segment
// i of `entries`, which `output_indptr` delimits.
void list_segment_entries(c10::Device device, const int64_t* source_indptr, std::span<const int32_t> rows,
                          const int64_t* output_indptr, std::span<int64_t> entries);

}  // namespace shardsage::gpu
