// A hash table that maps the user's node ids to input indices, assigned in order of first occurrence.
#pragma once

#include <shardsage/base/big_array.h>
#include <shardsage/io/column.h>
#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

class IdTable {
 public:
  IdTable();
  // `names` must not contain duplicates.
  explicit IdTable(NodeNames names);

  int64_t size() const { return std::ssize(names_.indptr) - 1; }
  const NodeNames& names() const { return names_; }
  NodeNames release_names() && { return std::move(names_); }

  // Returns the input index of `id`. A new id receives the next unused index.
  InputIndex add(std::string_view id);
  // The batched form of add(). Prefetching makes it several times faster once the table exceeds the CPU
  // cache.
  void add(std::span<const std::string_view> ids, std::span<InputIndex> input_indices);
  // Adds the decimal text of each integer. Small integers are looked up in an array, without formatting them.
  void add(std::span<const int64_t> ids, std::span<InputIndex> input_indices);
  // Adds each value of `column`, a null as the empty string, and returns their input indices.
  std::vector<InputIndex> add(const Column& column);
  // Adds all of `names`, and returns their input indices.
  std::vector<InputIndex> add(const NodeNames& names);
  // Returns -1 for an unknown id.
  InputIndex find(std::string_view id) const;

 private:
  // A slot stores the byte range of its id, which saves each lookup a cache miss on NodeNames::offsets. An
  // all-zero slot is empty.
  struct Slot {
    uint32_t hash;
    uint32_t input_index_plus_one;
    uint64_t offset : 40;
    uint64_t size : 24;

    bool empty() const { return input_index_plus_one == 0; }
    InputIndex input_index() const { return static_cast<InputIndex>(input_index_plus_one) - 1; }
  };

  uint32_t compute_hash(std::string_view id) const;
  size_t probe(std::string_view id, uint32_t hash) const;
  InputIndex add(std::string_view id, uint32_t hash);
  Slot make_slot(InputIndex input_index, uint32_t hash) const;
  void rehash(size_t slot_count);

  NodeNames names_ = {.indptr = {0}};
  BigArray<Slot> slots_;
  uint64_t seed_;
  // The input index of each small integer that has been added as one, or -1.
  std::vector<InputIndex> integer_cache_;
};

// Returns the `count` ids first, first + 1 and so on.
NodeNames make_sequential_ids(int64_t first, int64_t count);

}  // namespace shardsage::ingest
