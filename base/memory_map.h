#pragma once

#include <cstddef>
#include <memory>

namespace shardsage {

inline constexpr size_t kHugePageBytes = 2 << 20;

// Anonymous zero-filled memory, on huge pages where it is large enough. A page is committed on its first
// write.
class MemoryMap {
 public:
  MemoryMap() = default;
  explicit MemoryMap(size_t bytes);

  void* data() const { return pages_.get(); }
  size_t size() const { return pages_.get_deleter().bytes; }
  // Releases to the system every page that starts at or after byte `offset`.
  void release_from(size_t offset) const;

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* pages) const;
  };

  std::unique_ptr<void, Unmap> pages_{nullptr, Unmap{0}};
};

}  // namespace shardsage
