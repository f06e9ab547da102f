// The three index spaces of nodes.
#pragma once

#include <shardsage/base/host_device.h>

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace shardsage {

// An int32 that converts implicitly to and from integers, but not to an index of another space.
template <class Space>
class TypedIndex {
 public:
  TypedIndex() = default;
  template <std::integral Integer>
  SHARDSAGE_HOST_DEVICE constexpr TypedIndex(Integer value) : value_(static_cast<int32_t>(value)) {}

  SHARDSAGE_HOST_DEVICE constexpr operator int32_t() const { return value_; }
  SHARDSAGE_HOST_DEVICE constexpr TypedIndex& operator++() {
    ++value_;
    return *this;
  }

  // fmt prints it as a number.
  friend constexpr int32_t format_as(TypedIndex index) { return index; }

 private:
  int32_t value_;
};

// A node's index in the input: its row in the input arrays or node table, or else its order of first
// occurrence in the edge list. It does not depend on the partitioning, so random keys are derived from it.
using InputIndex = TypedIndex<struct InputSpace>;

// A node's id in the store, where each partition owns a contiguous range of ids.
using NodeId = TypedIndex<struct StoreSpace>;

// A node's row in a block, a local partition or a table.
using Row = TypedIndex<struct RowSpace>;

inline constexpr int64_t kMaxNodes = std::numeric_limits<int32_t>::max();

// The scalar type of a tensor or array whose elements are T.
template <class T>
struct StorageType : std::type_identity<T> {};
template <class Space>
struct StorageType<TypedIndex<Space>> : std::type_identity<int32_t> {};
template <class T>
using StorageOf = StorageType<std::remove_const_t<T>>::type;

}  // namespace shardsage
