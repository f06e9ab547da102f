// Collective operations that are built on those of Group.
#pragma once

#include <shardsage/base/parallel.h>
#include <shardsage/comm/group.h>
#include <shardsage/tensor/allocator.h>

#include <algorithm>

namespace shardsage {

// The sum, maximum or minimum of `value` over all ranks.
template <class T>
T all_reduce_scalar(const Group& group, T value, ReduceOp operation = ReduceOp::sum) {
  const at::Tensor result = to_tensor(std::vector{value});
  group.all_reduce(result, operation);
  return result.item<T>();
}

// The sum of `local` over all ranks, as a new float64 tensor on the host.
inline at::Tensor all_reduce_float64(const Group& group, const at::Tensor& local) {
  at::Tensor sum = local.to(at::kCPU, at::kDouble, /*non_blocking=*/false, /*copy=*/true).contiguous();
  group.all_reduce(sum);
  return sum;
}

// The number of chunks of `chunk_size` items that the rank with the largest `count` needs.
inline int64_t count_chunks(const Group& group, int64_t count, int64_t chunk_size) {
  return all_reduce_scalar(group, ceil_div(count, chunk_size), ReduceOp::max);
}

// Calls body(begin, end) for consecutive ranges that cover [0, count). Every rank makes the same number of
// calls, with empty ranges if necessary, so `body` may be collective.
template <class Body>
void for_each_chunk(const Group& group, int64_t count, int64_t chunk_size, const Body& body) {
  const int64_t chunk_count = count_chunks(group, count, chunk_size);
  for (int64_t chunk = 0; chunk < chunk_count; ++chunk)
    body(std::min(count, chunk * chunk_size), std::min(count, (chunk + 1) * chunk_size));
}

}  // namespace shardsage
