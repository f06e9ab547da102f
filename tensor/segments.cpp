#include <ATen/ops/constant_pad_nd.h>
#include <shardsage/tensor/cuda/index_kernels.h>
#include <shardsage/tensor/segments.h>

#include <ranges>

namespace shardsage {

at::Tensor compute_indptr(const at::Tensor& lengths) {
  return at::constant_pad_nd(lengths, {1, 0}).cumsum(0);
}

at::Tensor compute_subset_indptr(const at::Tensor& indptr, const at::Tensor& rows, int64_t max_length) {
  const at::Device device = indptr.device();
  const auto indptr_span = as_span<const int64_t>(indptr, device);
  const auto row = as_span<const int32_t>(rows, device);
  if (device.is_cpu())
    return compute_indptr(row.size(), [&](int64_t i) {
      return std::min(max_length, indptr_span[row[i] + 1] - indptr_span[row[i]]);
    });
  const at::Tensor lengths = allocate_pooled({rows.numel() + 1}, at::kLong, device);
  gpu::compute_segment_lengths(device, indptr_span.data(), row, max_length, lengths.data_ptr<int64_t>());
  return lengths.cumsum_(0);
}

at::Tensor expand_indptr(const at::Tensor& indptr, int64_t entry_count) {
  const at::Device device = indptr.device();
  const auto indptr_span = as_span<const int64_t>(indptr, device);
  at::Tensor segment_ids = allocate_pooled({entry_count}, at::kInt, device);
  if (!device.is_cpu()) {
    gpu::expand_indptr(device, indptr_span, as_span<int32_t>(segment_ids, device));
    return segment_ids;
  }
  const auto out = as_span<int32_t>(segment_ids).begin();
  parallel_for_segments(indptr_span, kIndexGrain, [&](int64_t begin, int64_t end) {
    for (int64_t segment = begin; segment < end; ++segment)
      std::fill(out + indptr_span[segment], out + indptr_span[segment + 1], segment);
  });
  return segment_ids;
}

void parallel_for_segments(std::span<const int64_t> indptr, int64_t grain,
                           const std::function<void(int64_t, int64_t)>& body) {
  const int64_t segment_count = std::ssize(indptr) - 1;
  const auto count_work_before = [&](int64_t segment) { return indptr[segment] - indptr[0] + segment; };
  const auto find_segment_at_work = [&](int64_t work) {
    return *std::ranges::lower_bound(std::views::iota(int64_t{0}, segment_count + 1), work, {},
                                     count_work_before);
  };
  parallel_for(count_work_before(segment_count), grain, [&](int64_t begin, int64_t end) {
    const int64_t segment_begin = find_segment_at_work(begin);
    const int64_t segment_end = find_segment_at_work(end);
    if (segment_begin < segment_end) body(segment_begin, segment_end);
  });
}

}  // namespace shardsage
