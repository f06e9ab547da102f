#pragma once

#include <shardsage/base/host_csr.h>

#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace shardsage {

template <class Index = int32_t>
std::vector<Index> make_identity_order(int64_t count) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

template <class Index = int32_t>
using Groups = HostCsr<std::vector<Index>>;

// Counting sort of the indices [0, count) by get_key(i), which is in [0, group_count). The indices within
// each group are ascending.
template <class Index = int32_t, class GetKey>
Groups<Index> group_by_key(int64_t count, int64_t group_count, const GetKey& get_key) {
  Groups<Index> groups{std::vector<int64_t>(group_count + 2), std::vector<Index>(count)};
  auto& [indptr, indices] = groups;
  for (int64_t i = 0; i < count; ++i) ++indptr[get_key(i) + 2];
  std::partial_sum(indptr.begin(), indptr.end(), indptr.begin());
  for (int64_t i = 0; i < count; ++i) indices[indptr[get_key(i) + 1]++] = i;
  indptr.pop_back();
  return groups;
}

}  // namespace shardsage
