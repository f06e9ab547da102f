#include <ATen/ops/arange.h>
#include <hwy/contrib/sort/vqsort.h>
#include <shardsage/tensor/cuda/index_kernels.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

#include <numeric>

namespace shardsage {

at::Tensor make_range(int64_t begin, int64_t count, at::Device device) {
  if (!device.is_cpu()) return at::arange(begin, begin + count, at::device(device).dtype(at::kInt));
  return tabulate<int32_t>(count, [begin](int64_t i) { return begin + i; });
}

void exclusive_scan(std::span<int64_t> values) {
  std::vector<int64_t> chunk_sums(ceil_div(values.size(), kIndexGrain));
  parallel_for(values.size(), kIndexGrain, [&](int64_t begin, int64_t end) {
    chunk_sums[begin / kIndexGrain] = std::reduce(values.begin() + begin, values.begin() + end);
  });
  std::exclusive_scan(chunk_sums.begin(), chunk_sums.end(), chunk_sums.begin(), int64_t{0});
  parallel_for(values.size(), kIndexGrain, [&](int64_t begin, int64_t end) {
    std::exclusive_scan(values.begin() + begin, values.begin() + end, values.begin() + begin,
                        chunk_sums[begin / kIndexGrain]);
  });
}

at::Tensor find_positions(const at::Tensor& mask) {
  if (mask.is_cpu())
    return find_positions(mask.numel(), [flags = as_span<const bool>(mask)](int64_t i) { return flags[i]; });
  // at::nonzero() would block the host to read its output size.
  const at::Device device = mask.device();
  const at::Tensor indptr = compute_indptr(mask);
  at::Tensor positions = allocate_pooled({read_last_element(indptr)}, at::kInt, device);
  gpu::expand_indptr(device, as_span<const int64_t>(indptr, device), as_span<int32_t>(positions, device));
  return positions;
}

at::Tensor sort_floats(const at::Tensor& values) {
  if (!values.is_cpu()) return std::get<0>(values.sort());
  at::Tensor sorted = allocate_pooled(values.sizes()).copy_(values);
  hwy::VQSort(sorted.data_ptr<float>(), sorted.numel(), hwy::SortAscending());
  return sorted;
}

}  // namespace shardsage
