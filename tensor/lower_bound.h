#pragma once

#include <shardsage/base/host_device.h>

#include <cstdint>

namespace shardsage {

// The first position in [begin, end) of the ascending `values` whose value is at least `bound`, or `end`.
template <class T>
SHARDSAGE_HOST_DEVICE int64_t find_lower_bound(const T* values, int64_t begin, int64_t end, int64_t bound) {
  if (begin == end || values[end - 1] < bound) return end;
  // Conditional moves instead of branches, which would be mispredicted.
  for (int64_t count = end - begin; count > 1; count -= count / 2)
    begin += values[begin + count / 2 - 1] < bound ? count / 2 : 0;
  return begin;
}

}  // namespace shardsage
