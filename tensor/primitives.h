// Parallel map, scan, select and sort. No result depends on the thread count. A function that takes a
// callable runs on the host; one that takes tensors runs on their device.
#pragma once

#include <shardsage/base/index_types.h>
#include <shardsage/base/parallel.h>
#include <shardsage/tensor/allocator.h>

#include <span>
#include <vector>

namespace shardsage {

// The parallel_for() grain size for loops that do only a few operations per item.
inline constexpr int64_t kIndexGrain = 8192;

// Returns a CPU vector whose element i is get_value(i), for i in [0, count).
template <class T, class GetValue>
at::Tensor tabulate(int64_t count, const GetValue& get_value) {
  at::Tensor tensor = allocate_pooled({count}, c10::CppTypeToScalarType<StorageOf<T>>::value);
  T* out = as_span<T>(tensor).data();
  parallel_for(count, kIndexGrain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = get_value(i);
  });
  return tensor;
}

// The int32 vector of the range [begin, begin + count).
at::Tensor make_range(int64_t begin, int64_t count, at::Device device = at::kCPU);

// Computes the exclusive prefix sum in place.
void exclusive_scan(std::span<int64_t> values);

// The indices i in [0, count) for which predicate(i) is true, ascending, as int32.
template <class Predicate>
at::Tensor find_positions(int64_t count, const Predicate& predicate) {
  std::vector<int64_t> chunk_offsets(ceil_div(count, kIndexGrain) + 1);
  parallel_for(count, kIndexGrain, [&](int64_t begin, int64_t end) {
    int64_t match_count = 0;
    for (int64_t i = begin; i < end; ++i) match_count += predicate(i) ? 1 : 0;
    chunk_offsets[begin / kIndexGrain] = match_count;
  });
  exclusive_scan(chunk_offsets);
  at::Tensor positions = allocate_pooled({chunk_offsets.back()}, at::kInt);
  int32_t* out = positions.data_ptr<int32_t>();
  parallel_for(count, kIndexGrain, [&](int64_t begin, int64_t /*end*/) {
    const int64_t output_end = chunk_offsets[begin / kIndexGrain + 1];
    for (int64_t i = begin, next = chunk_offsets[begin / kIndexGrain]; next < output_end; ++i) {
      out[next] = i;
      next += predicate(i) ? 1 : 0;
    }
  });
  return positions;
}

at::Tensor find_positions(const at::Tensor& mask);

// Returns `values` in ascending order. It must be a float32 vector without NaN.
at::Tensor sort_floats(const at::Tensor& values);

}  // namespace shardsage
