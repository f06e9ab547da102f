// The layers' dense matmuls on a GPU: cuBLAS through LibTorch, combined with the kernels of elementwise.cu.
#include <ATen/Context.h>
#include <ATen/ops/mm.h>
#include <shardsage/base/parallel.h>
#include <shardsage/nn/kernels/backends.h>
#include <shardsage/nn/kernels/cuda/launchers.h>
#include <shardsage/nn/kernels/pointers.h>
#include <shardsage/nn/precision.h>

namespace shardsage {
namespace {

std::atomic<bool> use_bfloat16 = false;

at::Tensor cast_operand(const at::Tensor& matrix) {
  return use_bfloat16 ? matrix.detach().to(at::kBFloat16) : matrix.detach();
}

// `left` and `right` must come from cast_operand(). The result is float32.
at::Tensor multiply_operands(const at::Tensor& left, const at::Tensor& right) {
  if (left.numel() == 0)
    return allocate_pooled({left.size(0), right.size(1)}, at::kFloat, left.device()).zero_();
  return use_bfloat16 ? at::mm(left, right, at::kFloat) : at::mm(left, right);
}

gpu::ElementwiseArgs make_elementwise_args(const at::Tensor& in, const at::Tensor& out) {
  return {in.size(0), in.size(1), kernels::to_strided(in, in.device()),
          kernels::to_strided(out, in.device())};
}

// The sequences of an LSTM by descending length, so that those active at a step are a prefix.
class SortedSequences {
 public:
  explicit SortedSequences(const kernels::Lstm& lstm)
      : lstm_(lstm),
        lengths_(lstm.order.degrees),
        order_(lstm.order.destinations),
        starts_(lstm.indptr.index_select(0, order_)) {}

  const at::Tensor& order() const { return order_; }
  int64_t count_steps() const { return lengths_.numel() > 0 ? lengths_[0].item<int64_t>() : 0; }

  at::Tensor make_zero_state(int64_t dimension) const {
    return allocate_pooled({order_.numel(), dimension}, at::kFloat, order_.device()).zero_();
  }

  gpu::LstmSteps make_step_args(int64_t step, const at::Tensor& hidden, const at::Tensor& cell) const {
    using kernels::to_strided;
    const at::Device device = order_.device();
    const auto lengths = as_span<const int64_t>(lengths_);
    return {.active_count = std::ranges::lower_bound(lengths, step, std::greater()) - lengths.begin(),
            .step = step,
            .dimension = hidden.size(1),
            .starts = starts_.const_data_ptr<int64_t>(),
            .hidden = to_strided(hidden, device),
            .cell = to_strided(cell, device),
            .gates = to_strided(lstm_.gates, device),
            .cell_states = to_strided(lstm_.cell_states, device),
            .hidden_states = to_strided(lstm_.hidden_states, device)};
  }

 private:
  const kernels::Lstm& lstm_;
  at::Tensor lengths_;
  at::Tensor order_;
  at::Tensor starts_;
};

}  // namespace

void set_precision(Precision precision) {
  use_bfloat16 = precision == Precision::bf16;
  at::globalContext().setAllowTF32CuBLAS(precision == Precision::tf32);
}

namespace kernels::on_gpu {

at::Tensor epilogue_forward(const at::Tensor& x, const Epilogue& epilogue) {
  at::Tensor out = allocate_pooled(x.sizes(), at::kFloat, x.device());
  gpu::apply_epilogue(x.device(), to_kernel_args(epilogue, x.device()), make_elementwise_args(x, out));
  return out;
}

at::Tensor linear_forward(const at::Tensor& x, const at::Tensor& weight, const Epilogue& epilogue) {
  at::Tensor result = multiply_operands(cast_operand(x), cast_operand(weight).t());
  if (epilogue.bias.defined() || epilogue.relu || epilogue.dropout.threshold != 0)
    gpu::apply_epilogue(x.device(), to_kernel_args(epilogue, x.device()),
                        make_elementwise_args(result, result));
  return result;
}

LinearGradients linear_backward(const LinearBackwardArgs& args, const at::Tensor& grad_output) {
  const at::Device device = grad_output.device();
  const Epilogue& epilogue = args.epilogue;
  at::Tensor grad_linear = grad_output;
  at::Tensor chunk_sums;
  if (epilogue.relu) {
    grad_linear = allocate_pooled(grad_output.sizes(), at::kFloat, device);
    chunk_sums = allocate_pooled({ceil_div(grad_output.size(0), gpu::kRowsPerChunk), grad_output.size(1)},
                                 at::kFloat, device);
    gpu::relu_backward(device, epilogue.dropout.scale, to_strided(args.result, device),
                       make_elementwise_args(grad_output, grad_linear), to_strided(chunk_sums, device));
  } else if (epilogue.dropout.threshold != 0) {
    grad_linear = on_gpu::epilogue_forward(
        grad_output, {.dropout = epilogue.dropout, .input_indices = epilogue.input_indices});
  }
  LinearGradients gradients;
  if (epilogue.bias.defined()) gradients.bias = (epilogue.relu ? chunk_sums : grad_linear).sum(0);
  if (!args.weight.defined()) return {.x = grad_linear, .bias = gradients.bias};
  const at::Tensor grad_operand = cast_operand(grad_linear);
  if (args.needs_grad_x) gradients.x = multiply_operands(grad_operand, cast_operand(args.weight));
  if (args.needs_grad_weight) gradients.weight = multiply_operands(grad_operand.t(), cast_operand(args.x));
  return gradients;
}

at::Tensor lstm_forward(const Lstm& lstm, const at::Tensor& inputs, const at::Tensor& bias) {
  const at::Device device = inputs.device();
  const SortedSequences sequences(lstm);
  const at::Tensor hidden = sequences.make_zero_state(lstm.hidden_weight.size(1));
  const at::Tensor cell = sequences.make_zero_state(hidden.size(1));
  for (int64_t step = 0, step_count = sequences.count_steps(); step < step_count; ++step) {
    const gpu::LstmSteps step_args = sequences.make_step_args(step, hidden, cell);
    const at::Tensor hidden_projection =
        on_gpu::linear_forward(hidden.slice(0, 0, step_args.active_count), lstm.hidden_weight, {bias});
    gpu::lstm_step(device, step_args, to_strided(inputs, device), to_strided(hidden_projection, device));
  }
  return hidden.index_select(0, sequences.order().argsort());
}

at::Tensor lstm_backward(const Lstm& lstm, const at::Tensor& grad_output) {
  const at::Device device = grad_output.device();
  const SortedSequences sequences(lstm);
  const at::Tensor hidden = grad_output.index_select(0, sequences.order());
  const at::Tensor cell = sequences.make_zero_state(hidden.size(1));
  const at::Tensor grad_by_sequence = sequences.make_zero_state(lstm.gates.size(1));
  const at::Tensor weight = cast_operand(lstm.hidden_weight);
  at::Tensor grad_by_entry = allocate_pooled(lstm.gates.sizes(), at::kFloat, device);
  for (int64_t step = sequences.count_steps() - 1; step >= 0; --step) {
    const gpu::LstmSteps step_args = sequences.make_step_args(step, hidden, cell);
    gpu::lstm_step_backward(device, step_args, to_strided(grad_by_sequence, device),
                            to_strided(grad_by_entry, device));
    if (step > 0)
      hidden.slice(0, 0, step_args.active_count)
          .copy_(
              multiply_operands(cast_operand(grad_by_sequence.slice(0, 0, step_args.active_count)), weight));
  }
  return grad_by_entry;
}

}  // namespace kernels::on_gpu
}  // namespace shardsage
