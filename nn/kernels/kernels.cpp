// Dispatches each kernel to the backend of its tensors' device.
#include <shardsage/nn/kernels/backends.h>
#include <shardsage/nn/kernels/cpu/narrow_messages.h>
#include <shardsage/nn/kernels/cpu/simd.h>
#include <shardsage/nn/kernels/cuda/launchers.h>
#include <shardsage/nn/kernels/pointers.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

namespace shardsage::kernels {
namespace {

bool has_weight_rows(const Messages& messages) {
  return messages.weights.defined() && messages.weights.dim() == 2;
}

kernel_args::Messages to_kernel_args(const Messages& messages) {
  const at::Device device = messages.edges.device();
  return {.indptr = get_pointer<int64_t>(messages.edges.indptr, device),
          .indices = get_pointer<int32_t>(messages.edges.indices, device),
          .edge_ids = get_pointer<int32_t>(messages.edges.edge_ids, device),
          .sources = to_kernel_table(messages.sources, device),
          .dimension = messages.sources.width(),
          .edge_weights = has_weight_rows(messages) ? nullptr : get_pointer(messages.weights, device),
          .edge_weight_rows =
              has_weight_rows(messages) ? to_strided(messages.weights, device) : kernel_args::Output(),
          .column_scale = get_pointer(messages.column_scale, device),
          .argmax = to_strided<int32_t>(messages.argmax, device)};
}

template <class Args>
void dispatch_message_kernel(void (*simd_kernel)(const Args&, int64_t, int64_t), const Args& args,
                             const Csr& edges) {
  if (args.messages.dimension == 0) return;
  if (const at::Device device = edges.device(); !device.is_cpu()) {
    const at::Tensor scratch = allocate_pooled(
        {gpu::compute_scratch_bytes(edges.entry_count(), args.messages.dimension)}, at::kByte, device);
    return gpu::run_message_kernel(args,
                                   {device, edges.row_count(), edges.entry_count(), scratch.data_ptr()});
  }
  constexpr int64_t kElementsPerTask = 1 << 17;
  const int64_t grain = std::max<int64_t>(256, kElementsPerTask / (args.messages.dimension + 48));
  parallel_for_segments(as_span<const int64_t>(edges.indptr), grain, [&](int64_t begin, int64_t end) {
    narrow::is_supported(args.messages) ? narrow::run_message_kernel(args, begin, end)
                                        : simd_kernel(args, begin, end);
  });
}

}  // namespace

at::Tensor sum_messages(const Sum& sum) {
  const at::Device device = sum.messages.edges.device();
  const int64_t dimension = sum.messages.sources.width();
  at::Tensor out = allocate_pooled(
      {sum.messages.edges.row_count(), sum.concatenate_self ? 2 * dimension : dimension}, at::kFloat, device);
  const kernel_args::Sum args{
      .messages = to_kernel_args(sum.messages),
      .row_scale = get_pointer(sum.row_scale, device),
      .self = to_kernel_table(sum.self, device),
      .self_row_count = sum.self.defined() ? sum.self.size() : 0,
      .self_scale = get_pointer(sum.self_scale, device),
      .out = to_strided(out, device).slice_from(0, sum.concatenate_self ? dimension : 0),
      .self_out = sum.concatenate_self ? to_strided(out, device) : kernel_args::Output()};
  dispatch_message_kernel(simd::sum_messages, args, sum.messages.edges);
  return out;
}

MinMaxResult reduce_min_max(const Messages& messages, bool is_max) {
  const at::Device device = messages.edges.device();
  const std::array shape{messages.edges.row_count(), messages.sources.width()};
  MinMaxResult result{allocate_pooled(shape, at::kFloat, device), allocate_pooled(shape, at::kInt, device)};
  const kernel_args::MinMax args{.messages = to_kernel_args(messages),
                                 .sign = is_max ? 1.0F : -1.0F,
                                 .out = to_strided(result.values, device),
                                 .argmax = to_strided<int32_t>(result.argmax, device)};
  dispatch_message_kernel(simd::min_max_messages, args, messages.edges);
  return result;
}

at::Tensor min_max_backward(const Graph& graph, const at::Tensor& weights, const at::Tensor& argmax,
                            const at::Tensor& grad_output) {
  if (grad_output.is_cpu() && grad_output.size(1) <= narrow::kMaxDimension)
    return narrow::scatter_to_argmax(grad_output, argmax, {graph.edge_sources(), weights}, graph.num_src());
  return sum_messages({.messages = {graph.out_csr(), grad_output, weights, {}, argmax}});
}

at::Tensor edge_weight_backward(const Messages& messages, const at::Tensor& grad_output,
                                const at::Tensor& row_scale, const at::Tensor& argmax) {
  const at::Device device = messages.edges.device();
  at::Tensor out = allocate_pooled(messages.weights.sizes(), at::kFloat, device);
  if (messages.sources.width() == 0) return out.zero_();
  const kernel_args::EdgeProducts args{
      .messages = to_kernel_args(Messages{messages.edges, messages.sources, {}, messages.column_scale}),
      .rows = to_strided(grad_output, device),
      .row_scale = get_pointer(row_scale, device),
      .argmax = to_strided<int32_t>(argmax, device),
      .per_column = has_weight_rows(messages),
      .out = to_strided(out, device)};
  dispatch_message_kernel(simd::multiply_edges, args, messages.edges);
  return out;
}

at::Tensor compute_inverse_lengths(const at::Tensor& indptr, int length_offset) {
  const at::Device device = indptr.device();
  const kernel_args::InverseLength inverse{get_pointer<int64_t>(indptr, device), length_offset};
  if (device.is_cpu()) return tabulate<float>(indptr.numel() - 1, inverse);
  at::Tensor inverses = allocate_pooled({indptr.numel() - 1}, at::kFloat, device);
  gpu::compute_inverse_lengths(device, inverse, as_span<float>(inverses, device));
  return inverses;
}

at::Tensor compute_dropout_scales(const DropoutMask& mask, const at::Tensor& input_indices,
                                  const at::Tensor& columns) {
  const at::Device device = columns.device();
  const int32_t* index_data = get_pointer<int32_t>(input_indices, device);
  const int32_t* column_data = get_pointer<int32_t>(columns, device);
  if (device.is_cpu())
    return tabulate<float>(columns.numel(),
                           [&](int64_t i) { return mask.get_scale(index_data[i], column_data[i]); });
  at::Tensor scales = allocate_pooled(columns.sizes(), at::kFloat, device);
  gpu::compute_dropout_scales(device, mask, index_data, column_data, as_span<float>(scales, device));
  return scales;
}

at::Tensor epilogue_forward(const at::Tensor& x, const Epilogue& epilogue) {
  return (x.is_cpu() ? on_cpu::epilogue_forward : on_gpu::epilogue_forward)(x, epilogue);
}

at::Tensor linear_forward(const at::Tensor& x, const at::Tensor& weight, const Epilogue& epilogue,
                          const at::Tensor& out) {
  require_device(x.device(), weight);
  if (x.is_cpu()) return on_cpu::linear_forward(x, weight, epilogue, out);
  const at::Tensor result = on_gpu::linear_forward(x, weight, epilogue);
  return out.defined() ? out.copy_(result) : result;
}

LinearGradients linear_backward(const LinearBackwardArgs& args, const at::Tensor& grad_output) {
  if (grad_output.is_cpu()) return on_cpu::linear_backward(args, grad_output);
  LinearGradients gradients = on_gpu::linear_backward(args, grad_output);
  if (args.grad_x.defined()) gradients.x = args.grad_x.copy_(gradients.x);
  return gradients;
}

at::Tensor lstm_forward(Lstm& lstm, const at::Tensor& inputs, const at::Tensor& bias,
                        bool save_for_backward) {
  if (save_for_backward) {
    const std::array state_shape{inputs.size(0), lstm.hidden_weight.size(1)};
    lstm.gates = allocate_pooled(inputs.sizes(), at::kFloat, inputs.device());
    lstm.cell_states = allocate_pooled(state_shape, at::kFloat, inputs.device());
    lstm.hidden_states = allocate_pooled(state_shape, at::kFloat, inputs.device());
  }
  return (inputs.is_cpu() ? on_cpu::lstm_forward : on_gpu::lstm_forward)(lstm, inputs, bias);
}

at::Tensor lstm_backward(const Lstm& lstm, const at::Tensor& grad_output) {
  return (grad_output.is_cpu() ? on_cpu::lstm_backward : on_gpu::lstm_backward)(lstm, grad_output);
}

}  // namespace shardsage::kernels
