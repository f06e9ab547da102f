// Segments: the consecutive ranges of entries that an indptr array delimits.
#pragma once

#include <shardsage/tensor/primitives.h>

#include <functional>

namespace shardsage {

// The indptr, with count + 1 elements, of consecutive segments whose lengths are get_length(i).
template <class GetLength>
at::Tensor compute_indptr(int64_t count, const GetLength& get_length) {
  at::Tensor indptr =
      tabulate<int64_t>(count + 1, [&](int64_t i) -> int64_t { return i < count ? get_length(i) : 0; });
  exclusive_scan(as_span<int64_t>(indptr));
  return indptr;
}

at::Tensor compute_indptr(const at::Tensor& lengths);

// The indptr of the concatenated segments of `rows`, each truncated to `max_length` entries.
at::Tensor compute_subset_indptr(const at::Tensor& indptr, const at::Tensor& rows,
                                 int64_t max_length = INT64_MAX);

// The segment index of each of the `entry_count` entries that `indptr` delimits, as int32.
at::Tensor expand_indptr(const at::Tensor& indptr, int64_t entry_count);

// Calls body(begin, end) in parallel for ranges of the segments of `indptr`. In each range, the segment count
// plus the entry count is about `grain`.
void parallel_for_segments(std::span<const int64_t> indptr, int64_t grain,
                           const std::function<void(int64_t, int64_t)>& body);

}  // namespace shardsage
