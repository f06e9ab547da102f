#pragma once

#include <shardsage/base/memory_map.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace shardsage {

// A zero-initialized array on huge pages, each committed on its first write. A std::vector of this size would
// be zeroed by a single thread and would miss the TLB on every random access.
template <class T>
class BigArray : public std::span<T> {
 public:
  BigArray() = default;
  explicit BigArray(int64_t count) : memory_(count * sizeof(T)) { reset_span(count); }

  // Keeps the first `count` elements and returns the remaining pages to the system.
  void shrink(int64_t count) {
    memory_.release_from(count * sizeof(T));
    reset_span(count);
  }

 private:
  void reset_span(size_t count) { std::span<T>::operator=({static_cast<T*>(memory_.data()), count}); }

  MemoryMap memory_;
};

}  // namespace shardsage
