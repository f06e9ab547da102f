#pragma once

#include <shardsage/base/checksum.h>
#include <shardsage/base/parallel.h>

#include <array>
#include <vector>

namespace shardsage {

template <class Range>
uint64_t compute_parallel_checksum(const Range& values) {
  constexpr int64_t kGrain = 1 << 18;
  std::vector<uint64_t> checksums(ceil_div(std::ssize(values), kGrain));
  parallel_for(std::ssize(values), kGrain, [&](int64_t begin, int64_t end) {
    checksums[begin / kGrain] = compute_checksum(std::span(values.data() + begin, end - begin));
  });
  return compute_checksum(checksums);
}

template <class... Ranges>
uint64_t hash_arrays(const Ranges&... values) {
  return compute_checksum(std::array{compute_parallel_checksum(values)...});
}

}  // namespace shardsage
