// Lookup and deduplication of node ids, on the host or a GPU.
#pragma once

#include <shardsage/tensor/id_hash_table.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

// A hash map from non-negative int32 ids to the position of their first occurrence.
class IdHashMap {
 public:
  // Maps ids[i] to i.
  explicit IdHashMap(const at::Tensor& ids = make_range(0, 0));

  // Returns the position of each id, or -1 if it is absent.
  int32_t find(int32_t id) const { return table_.find(id); }
  at::Tensor find(const at::Tensor& ids) const;

  void move_to(at::Device device);

 private:
  at::Tensor storage_;
  IdHashTable table_;
};

struct UniqueIds {
  at::Tensor ids;
  // For each input id, its position in `ids`.
  at::Tensor inverse;
  // The time of each of `ids`, if the input has times.
  at::Tensor times;
};
// Deduplicates non-negative int32 ids, in order of first occurrence. The first `prefix_length` ids keep their
// positions even if they contain duplicates. If `times` (int64, one per id) is defined, it deduplicates the
// pairs (id, time). `id_count`, an upper bound on the number of distinct ids, limits the hash table's size.
UniqueIds unique_with_inverse(const at::Tensor& ids, int64_t prefix_length = 0, const at::Tensor& times = {},
                              int64_t id_count = kMaxNodes);

}  // namespace shardsage
