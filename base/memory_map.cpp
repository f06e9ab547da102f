#include <shardsage/base/error.h>
#include <shardsage/base/memory_map.h>
#include <shardsage/base/parallel.h>
#include <sys/mman.h>

#include <unistd.h>

namespace shardsage {

MemoryMap::MemoryMap(size_t bytes) {
  if (bytes == 0) return;
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "out of memory: cannot allocate {} MiB", bytes >> 20);
  pages_ = {pages, Unmap{bytes}};
  // Only a hint: the memory works without huge pages too.
  if (bytes >= kHugePageBytes) madvise(pages, bytes, MADV_HUGEPAGE);
}

void MemoryMap::Unmap::operator()(void* pages) const { munmap(pages, bytes); }

void MemoryMap::release_from(size_t offset) const {
  const size_t page_bytes = getpagesize();
  const size_t begin = ceil_div(offset, page_bytes) * page_bytes;
  if (begin < size()) madvise(static_cast<std::byte*>(data()) + begin, size() - begin, MADV_DONTNEED);
}

}  // namespace shardsage
