#include <shardsage/nn/kernels/cpu/simd_edges.h>
#include <shardsage/nn/kernels/cuda/edge_launchers.h>
#include <shardsage/nn/kernels/edge_kernels.h>
#include <shardsage/nn/kernels/edge_scalars.h>
#include <shardsage/nn/kernels/pointers.h>
#include <shardsage/tensor/segments.h>

namespace shardsage::kernels {
namespace {

kernel_args::EdgeOperand to_edge_args(const EdgeOperand& operand, at::Device device) {
  return {operand.table.defined(), to_kernel_table(operand.table, device),
          get_pointer<int32_t>(operand.rows, device)};
}

kernel_args::EdgeValues to_edge_args(const EdgeValues& values, at::Device device) {
  return {.dimension = values.first.table.width(),
          .first = to_edge_args(values.first, device),
          .second = to_edge_args(values.second, device),
          .feature_count = values.features.defined() ? values.features.size(1) : 0,
          .features = to_strided(values.features, device),
          .feature_weight = to_strided(values.feature_weight, device),
          .negative_slope = values.negative_slope,
          .gradient = to_edge_args(values.gradient, device)};
}

kernel_args::EdgeGroups to_edge_args(const Csr& groups, at::Device device, int64_t first_edge = 0) {
  return {get_pointer<int64_t>(groups.indptr, device), get_pointer<int32_t>(groups.edge_ids, device),
          first_edge};
}

kernel_args::Heads make_heads(int64_t value_dimension, int64_t head_count, HeadLayout layout) {
  if (layout == HeadLayout::shared_values) return {head_count, value_dimension, 0};
  return {head_count, value_dimension / head_count, value_dimension / head_count};
}

int64_t compute_edges_per_task(const kernel_args::Heads& heads) {
  return std::max<int64_t>(128, (1 << 17) / (heads.count * heads.dimension + 48));
}

template <class Kernel>
void run_scalar_kernel(at::Device device, int64_t item_count, const Kernel& kernel) {
  if (!device.is_cpu()) return gpu::run_scalar_kernel(device, item_count, kernel);
  parallel_for(item_count, 512, [&](int64_t begin, int64_t end) {
    const Kernel local_kernel = kernel;
    for (int64_t item = begin; item < end; ++item) local_kernel(item);
  });
}

// Runs `kernel` for each row of `groups`, and returns its output of `column_count` columns per edge.
template <class Kernel>
at::Tensor run_for_each_group(const Csr& groups, int64_t column_count, Kernel kernel) {
  at::Tensor out = allocate_pooled({groups.entry_count(), column_count}, at::kFloat, groups.device());
  kernel.groups = to_edge_args(groups, groups.device());
  kernel.out = out.data_ptr<float>();
  run_scalar_kernel(groups.device(), groups.row_count(), kernel);
  return out;
}

}  // namespace

void sum_edges(const EdgeSum& sum, const at::Tensor& out) {
  if (out.numel() == 0) return;
  const at::Device device = out.device();
  const kernel_args::EdgeSum args{
      .values = to_edge_args(sum.values, device),
      .heads = make_heads(sum.values.first.table.width(), sum.weights.defined() ? sum.weights.size(1) : 1,
                          sum.layout),
      .groups = to_edge_args(sum.groups, device, sum.first_edge),
      .weights = get_pointer(sum.weights, device),
      .adds_heads = sum.layout == HeadLayout::shared_result,
      .out = to_strided(out, device)};
  if (!device.is_cpu()) {
    const at::Tensor scratch =
        allocate_pooled({gpu::count_edge_chunks(sum.edge_count), out.size(1)}, at::kFloat, device);
    return gpu::sum_edges(args, {device, out.size(0), sum.edge_count, scratch.data_ptr()});
  }
  const auto sum_rows = [&](int64_t begin, int64_t end) { simd::sum_edges(args, begin, end); };
  if (!sum.groups.indptr.defined())
    return parallel_for(out.size(0), compute_edges_per_task(args.heads), sum_rows);
  parallel_for_segments(as_span<const int64_t>(sum.groups.indptr), compute_edges_per_task(args.heads),
                        sum_rows);
}

void dot_edges(const EdgeValues& values, const EdgeOperand& other, HeadLayout layout, const at::Tensor& out) {
  if (out.numel() == 0) return;
  const at::Device device = out.device();
  const kernel_args::EdgeDots args{to_edge_args(values, device),
                                   make_heads(values.first.table.width(), out.size(1), layout),
                                   to_edge_args(other, device), as_span<float>(out, device).data()};
  if (!device.is_cpu()) return gpu::dot_edges(device, args, out.size(0));
  parallel_for(out.size(0), compute_edges_per_task(args.heads),
               [&](int64_t begin, int64_t end) { simd::dot_edges(args, begin, end); });
}

at::Tensor edge_softmax_forward(const Csr& groups, const at::Tensor& scores) {
  return run_for_each_group(
      groups, scores.size(1),
      kernel_args::EdgeSoftmax{.head_count = scores.size(1), .scores = get_pointer(scores, groups.device())});
}

at::Tensor edge_softmax_backward(const Csr& groups, const at::Tensor& softmax,
                                 const at::Tensor& grad_output) {
  return run_for_each_group(
      groups, softmax.size(1),
      kernel_args::EdgeSoftmaxBackward{.head_count = softmax.size(1),
                                       .softmax = get_pointer(softmax, groups.device()),
                                       .grad_output = get_pointer(grad_output, groups.device())});
}

at::Tensor compute_edge_dropout_scales(const Csr& groups, int64_t head_count, const Epilogue& epilogue) {
  return run_for_each_group(groups, head_count,
                            kernel_args::EdgeDropout{.head_count = head_count,
                                                     .mask = epilogue.dropout,
                                                     .input_indices = get_pointer<int32_t>(
                                                         epilogue.input_indices, groups.device())});
}

at::Tensor compute_relation_weights(const Csr& groups, const EdgeAttributes& attributes, int64_t head_count) {
  const at::Device device = groups.device();
  return run_for_each_group(
      groups, std::max<int64_t>(1, head_count),
      kernel_args::RelationWeights{.head_count = head_count,
                                   .relations = get_pointer<int32_t>(attributes.relations, device),
                                   .degrees = get_pointer<int32_t>(attributes.degrees, device),
                                   .ages = get_pointer(attributes.ages, device)});
}

at::Tensor compute_age_buckets(const at::Tensor& ages) {
  at::Tensor buckets = allocate_pooled({ages.numel()}, at::kInt, ages.device());
  run_scalar_kernel(ages.device(), ages.numel(),
                    kernel_args::AgeBuckets{get_pointer(ages, ages.device()), buckets.data_ptr<int32_t>()});
  return buckets;
}

}  // namespace shardsage::kernels
