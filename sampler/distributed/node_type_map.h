#pragma once

#include <ATen/core/Tensor.h>
#include <shardsage/store/manifest.h>

namespace shardsage {

// Node ids in stable order of type.
struct IdsByType {
  at::Tensor ids;
  // The row of each of `ids` in the table of its type, which has one row per node in the order of the ids.
  at::Tensor type_rows;
  // For each original id, its position in `ids`.
  at::Tensor positions;
  // The start of each type in `ids`, followed by their count.
  std::vector<int64_t> offsets;

  at::Tensor slice(const at::Tensor& values, int64_t type) const {
    return values.slice(0, offsets[type], offsets[type + 1]);
  }
};

// Finds the type of any node without communication, from Manifest::type_starts. All tensors are int32, and
// results are on the device of `ids`.
class NodeTypeMap {
 public:
  NodeTypeMap() = default;
  explicit NodeTypeMap(const Manifest& manifest);

  at::Tensor find_types(const at::Tensor& ids) const;
  // Makes one read_to_host() call.
  IdsByType group_by_type(const at::Tensor& ids) const;

 private:
  // The index of each id's range in Manifest::type_starts.
  at::Tensor find_ranges(const at::Tensor& ids) const;

  int64_t type_count_ = 0;
  at::Tensor range_ends_;
  at::Tensor range_types_;
  // The type row minus the id, for the nodes of each range.
  at::Tensor range_shifts_;
};

}  // namespace shardsage
