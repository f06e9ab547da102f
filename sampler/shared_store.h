#pragma once

#include <shardsage/comm/group.h>
#include <shardsage/store/store.h>

#include <optional>

namespace shardsage {

// Gives all ranks of a group access to a store that need not exist on every host. A rank without the store
// receives the data that it requests from the lowest rank that has it. All calls are collective.
class SharedStore {
 public:
  // Fails if two ranks find different stores at `directory`.
  SharedStore(Group group, const Path& directory);

  const Group& group() const { return group_; }
  const Manifest& manifest() const { return manifest_; }

  // Reads shape[0] rows of `array`, starting at `first_row`.
  at::Tensor read(std::string_view array, int64_t first_row, at::IntArrayRef shape,
                  at::ScalarType type) const;

 private:
  Group group_;
  std::optional<Store> store_;
  std::vector<int> ranks_without_store_;
  int serving_rank_ = 0;
  Manifest manifest_;
};

}  // namespace shardsage
