#pragma once

#include <shardsage/comm/group.h>
#include <shardsage/tensor/allocator.h>

#include <vector>

namespace shardsage {

// Collective. Rank 0's `values`, whose length the other ranks need not know.
template <class T>
at::Tensor broadcast_vector(const Group& group, const std::vector<T>& values) {
  const at::Tensor count = to_tensor(std::vector{std::ssize(values)});
  group.broadcast(count);
  at::Tensor result = to_tensor(group.rank() == 0 ? values : std::vector<T>(count.item<int64_t>()));
  group.broadcast(result);
  return result;
}

}  // namespace shardsage
