// Launchers of the GPU kernels. Every reduction has a fixed order, so results are bit-identical between runs.
#pragma once

#include <c10/core/Device.h>
#include <shardsage/nn/kernels/kernel_args.h>

#include <span>

namespace shardsage::gpu {

// The device, CSR size and workspace of a message kernel.
struct LaunchContext {
  c10::Device device;
  int64_t row_count = 0;
  int64_t entry_count = 0;
  // Device memory of at least compute_scratch_bytes() bytes.
  void* scratch = nullptr;
};
int64_t compute_scratch_bytes(int64_t entry_count, int64_t dimension);

void run_message_kernel(const kernel_args::Sum& sum, const LaunchContext& context);
void run_message_kernel(const kernel_args::MinMax& min_max, const LaunchContext& context);
void run_message_kernel(const kernel_args::EdgeProducts& products, const LaunchContext& context);

void compute_inverse_lengths(c10::Device device, kernel_args::InverseLength inverse,
                             std::span<float> inverses);

// `in` and `out` may alias.
struct ElementwiseArgs {
  int64_t row_count = 0;
  int64_t dimension = 0;
  kernel_args::Input in;
  kernel_args::Output out;
};
void apply_epilogue(c10::Device device, const kernel_args::Epilogue& epilogue, const ElementwiseArgs& matrix);
// relu_backward() is the backward pass of an epilogue with ReLU whose output was `result`. For the bias
// gradient, it also sums each chunk of kRowsPerChunk rows into one row of `chunk_sums`.
inline constexpr int64_t kRowsPerChunk = 16;
void relu_backward(c10::Device device, float scale, kernel_args::Input result, const ElementwiseArgs& matrix,
                   kernel_args::Output chunk_sums);

void compute_dropout_scales(c10::Device device, const DropoutMask& mask, const int32_t* input_indices,
                            const int32_t* columns, std::span<float> scales);

// One step of the first `active_count` LSTM sequences. Sequence i is at CSR entry starts[i] + step. Gates are
// in PyTorch's order: input, forget, cell, output.
struct LstmSteps {
  int64_t active_count = 0;
  int64_t step = 0;
  int64_t dimension = 0;
  const int64_t* starts = nullptr;
  // One row per sequence: its state in the forward pass, and the state's gradient in the backward pass.
  kernel_args::Output hidden;
  kernel_args::Output cell;
  // One row per entry, as in kernels::Lstm. The forward pass fills them unless they are null.
  kernel_args::Output gates;
  kernel_args::Output cell_states;
  kernel_args::Output hidden_states;
};
// `hidden_projection` has one row per sequence, and `input_projection` one row per entry.
void lstm_step(c10::Device device, const LstmSteps& lstm, kernel_args::Input input_projection,
               kernel_args::Input hidden_projection);
// Writes the gradient of the gates twice: indexed by sequence and indexed by entry.
void lstm_step_backward(c10::Device device, const LstmSteps& lstm, kernel_args::Output grad_by_sequence,
                        kernel_args::Output grad_by_entry);

}  // namespace shardsage::gpu
