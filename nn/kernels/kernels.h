// The kernels behind the autograd functions. Each runs on the device of its tensors. Callers have already
// validated the arguments: float32, with contiguous rows.
#pragma once

#include <shardsage/graph/rows.h>
#include <shardsage/nn/kernels/dropout_mask.h>

namespace shardsage::kernels {

// The message of CSR entry i is sources[edges.indices[i]], multiplied by each weight and scale that is
// defined.
struct Messages {
  Csr edges;
  Rows sources;
  // Indexed by edge id: one scalar weight, or one row of weights, per edge.
  at::Tensor weights;
  at::Tensor column_scale;
  // Indexed like `sources`. If defined, a message element is zeroed unless `argmax` holds the entry's edge
  // id.
  at::Tensor argmax;
};

// Output row r is row_scale[r] * (sum of row r's messages) + self_scale[r] * self[r]. The self term applies
// only to r < self.size().
struct Sum {
  Messages messages;
  at::Tensor row_scale;
  Rows self;
  at::Tensor self_scale;
  // Returns [self | sum] instead of adding the self term.
  bool concatenate_self = false;
};
at::Tensor sum_messages(const Sum& sum);

struct MinMaxResult {
  at::Tensor values;
  // The id of the first edge that attains each value, or -1 for a row without edges.
  at::Tensor argmax;
};
MinMaxResult reduce_min_max(const Messages& messages, bool is_max);

// The gradient of the source features, given the gradient of reduce_min_max() over the messages of `graph`.
at::Tensor min_max_backward(const Graph& graph, const at::Tensor& weights, const at::Tensor& argmax,
                            const at::Tensor& grad_output);

// The gradient of the edge weights, given the gradient of sum_messages() or, if `argmax` is defined, of
// reduce_min_max().
at::Tensor edge_weight_backward(const Messages& messages, const at::Tensor& grad_output,
                                const at::Tensor& row_scale, const at::Tensor& argmax);

// For each segment of `indptr`, 1 / (length + length_offset), or 0 where the denominator is 0.
at::Tensor compute_inverse_lengths(const at::Tensor& indptr, int length_offset);

// The element-wise operations that are fused after a matmul or an aggregation.
struct Epilogue {
  at::Tensor bias;
  bool relu = false;
  DropoutMask dropout;
  // The input index of each row, which keys its dropout mask. If undefined, the row number is used.
  at::Tensor input_indices;
};
at::Tensor epilogue_forward(const at::Tensor& x, const Epilogue& epilogue);

// The dropout multiplier, 0 or mask.scale, of each element (input_indices[i], columns[i]).
at::Tensor compute_dropout_scales(const DropoutMask& mask, const at::Tensor& input_indices,
                                  const at::Tensor& columns);

// Computes x * transpose(weight), then applies `epilogue`. The result is written to `out` if that is defined.
at::Tensor linear_forward(const at::Tensor& x, const at::Tensor& weight, const Epilogue& epilogue,
                          const at::Tensor& out = {});

struct LinearGradients {
  at::Tensor x;
  at::Tensor weight;
  at::Tensor bias;
};
// A gradient is skipped if its needs_grad flag is false or its tensor is undefined. If `weight` is undefined,
// linear_backward() is the backward of epilogue_forward().
struct LinearBackwardArgs {
  at::Tensor x;
  at::Tensor weight;
  Epilogue epilogue;
  at::Tensor result;
  bool needs_grad_x = true;
  bool needs_grad_weight = true;
  // If defined, receives the gradient of `x`.
  at::Tensor grad_x;
};
LinearGradients linear_backward(const LinearBackwardArgs& args, const at::Tensor& grad_output);

// One LSTM sequence per segment of `indptr`. The `inputs` of lstm_forward() hold one row per entry, already
// multiplied by the input weight.
struct Lstm {
  at::Tensor indptr;
  at::Tensor hidden_weight;
  // One row per entry, saved for the backward pass: the activated gates, the cell state after the step and
  // the hidden state before it.
  at::Tensor gates;
  at::Tensor cell_states;
  at::Tensor hidden_states;
  // Used only by the GPU backend.
  DegreeOrder order;
};
// Returns the final hidden state of each sequence. If `save_for_backward`, also fills lstm.gates,
// lstm.cell_states and lstm.hidden_states.
at::Tensor lstm_forward(Lstm& lstm, const at::Tensor& inputs, const at::Tensor& bias, bool save_for_backward);
// Returns the gradient of the `inputs` of lstm_forward().
at::Tensor lstm_backward(const Lstm& lstm, const at::Tensor& grad_output);

}  // namespace shardsage::kernels
