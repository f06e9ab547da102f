#pragma once

#include <shardsage/base/host_device.h>

#include <cstdint>

namespace shardsage::gpu {

// Binary search for the segment s with indptr[s] <= entry < indptr[s + 1].
SHARDSAGE_DEVICE inline int64_t find_segment(const int64_t* indptr, int64_t segment_count, int64_t entry) {
  int64_t begin = 0;
  for (int64_t end = segment_count; end - begin > 1;) {
    const int64_t middle = (begin + end) / 2;
    (indptr[middle] <= entry ? begin : end) = middle;
  }
  return begin;
}

}  // namespace shardsage::gpu
