// Sums and dot products of per-edge values, without atomics. As in messages.cu, the full chunks of a long row
// are summed first, in parallel.
#include <c10/util/Half.h>
#include <shardsage/nn/kernels/cuda/edge_launchers.h>
#include <shardsage/nn/kernels/edge_scalars.h>
#include <shardsage/tensor/cuda/launch.h>
#include <shardsage/tensor/cuda/segments.h>

namespace shardsage::gpu {
namespace {

constexpr int64_t kEdgesPerChunk = 128;

SHARDSAGE_DEVICE float compute_edge_value(const kernel_args::EdgeValues& values, int64_t edge,
                                          int64_t column) {
  float sum = values.first.table.is_float16
                  ? static_cast<float>(reinterpret_cast<const c10::Half*>(values.first[edge])[column])
                  : values.first.get_floats(edge)[column];
  if (values.second.is_defined) sum += values.second.get_floats(edge)[column];
  for (int64_t k = 0; k < values.feature_count; ++k)
    sum += values.features[edge][k] * values.feature_weight[k][column];
  const float factor = values.gradient.is_defined ? values.gradient.get_floats(edge)[column] : sum;
  return sum > 0 ? factor : values.negative_slope * factor;
}

// The contribution of the entries [begin, end) to one column of the output.
SHARDSAGE_DEVICE float sum_edge_entries(const kernel_args::EdgeSum& sum, int64_t begin, int64_t end,
                                        int64_t column) {
  const kernel_args::Heads& heads = sum.heads;
  const int64_t first_head = column / heads.dimension;
  const int64_t head_column = column % heads.dimension;
  float total = 0;
  for (int64_t entry = begin; entry < end; ++entry) {
    const int64_t edge = sum.groups.get_edge_id(entry);
    for (int64_t head = first_head; head < (sum.adds_heads ? heads.count : first_head + 1); ++head) {
      total += (sum.weights != nullptr ? sum.weights[edge * heads.count + head] : 1) *
               compute_edge_value(sum.values, edge, head * heads.value_stride + head_column);
    }
  }
  return total;
}

// A row's full chunks, counted from its first entry, are numbered by the multiples of kEdgesPerChunk within
// its entries.
SHARDSAGE_DEVICE int64_t get_first_edge_chunk(int64_t first_entry) {
  return (first_entry + kEdgesPerChunk - 1) / kEdgesPerChunk;
}

}  // namespace

int64_t count_edge_chunks(int64_t edge_count) { return (edge_count + kEdgesPerChunk - 1) / kEdgesPerChunk; }

void sum_edges(const kernel_args::EdgeSum& sum, const LaunchContext& context) {
  const int64_t dimension = sum.get_output_dimension();
  const int64_t row_count = context.row_count;
  auto* chunk_sums = static_cast<float*>(context.scratch);
  const int64_t chunk_count = sum.groups.indptr != nullptr ? count_edge_chunks(context.entry_count) : 0;
  for_each(context.device, chunk_count * dimension, [=] SHARDSAGE_DEVICE(int64_t item) {
    const int64_t* indptr = sum.groups.indptr;
    const int64_t chunk = item / dimension;
    if (chunk * kEdgesPerChunk < indptr[0]) return;
    const int64_t row = find_segment(indptr, row_count, chunk * kEdgesPerChunk);
    const int64_t begin = indptr[row] + (chunk - get_first_edge_chunk(indptr[row])) * kEdgesPerChunk;
    if (begin + kEdgesPerChunk <= indptr[row + 1])
      chunk_sums[item] = sum_edge_entries(sum, begin, begin + kEdgesPerChunk, item % dimension);
  });
  for_each(context.device, row_count * dimension, [=] SHARDSAGE_DEVICE(int64_t item) {
    const int64_t row = item / dimension;
    const int64_t column = item % dimension;
    const int64_t end = sum.groups.get_first_entry(row + 1);
    int64_t begin = sum.groups.get_first_entry(row);
    float total = 0;
    for (; begin + kEdgesPerChunk <= end; begin += kEdgesPerChunk)
      total += chunk_sums[get_first_edge_chunk(begin) * dimension + column];
    sum.out[row][column] = total + sum_edge_entries(sum, begin, end, column);
  });
}

void dot_edges(c10::Device device, const kernel_args::EdgeDots& dots, int64_t edge_count) {
  for_each(device, edge_count * dots.heads.count, [=] SHARDSAGE_DEVICE(int64_t item) {
    const kernel_args::Heads& heads = dots.heads;
    const int64_t edge = item / heads.count;
    const int64_t head = item % heads.count;
    const float* other = dots.other.get_floats(edge) + head * heads.dimension;
    float total = 0;
    for (int64_t column = 0; column < heads.dimension; ++column)
      total += other[column] * compute_edge_value(dots.values, edge, head * heads.value_stride + column);
    dots.out[item] = total;
  });
}

template <class Kernel>
void run_scalar_kernel(c10::Device device, int64_t item_count, const Kernel& kernel) {
  for_each(device, item_count, kernel);
}

template void run_scalar_kernel(c10::Device, int64_t, const kernel_args::EdgeSoftmax&);
template void run_scalar_kernel(c10::Device, int64_t, const kernel_args::EdgeSoftmaxBackward&);
template void run_scalar_kernel(c10::Device, int64_t, const kernel_args::EdgeDropout&);
template void run_scalar_kernel(c10::Device, int64_t, const kernel_args::RelationWeights&);
template void run_scalar_kernel(c10::Device, int64_t, const kernel_args::AgeBuckets&);

}  // namespace shardsage::gpu
