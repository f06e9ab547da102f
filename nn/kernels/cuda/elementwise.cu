// The element-wise kernels that follow the dense matmuls: bias, ReLU and dropout, and the gates of an LSTM.
#include <shardsage/nn/kernels/cuda/launchers.h>
#include <shardsage/nn/kernels/cuda/tiles.h>

#include <cmath>

namespace shardsage::gpu {
namespace {

enum Gate { kInput, kForget, kCandidate, kOutput, kGateCount };

SHARDSAGE_DEVICE void apply_epilogue_tile(const kernel_args::Epilogue& epilogue,
                                          const ElementwiseArgs& matrix, ThreadTile tile) {
  const DropoutMask& dropout = epilogue.dropout;
  const int64_t input_index = epilogue.input_indices != nullptr ? epilogue.input_indices[tile.row] : tile.row;
  const Elements<float> in = tile.load(matrix.in[tile.row]);
  const Elements<float> bias = epilogue.bias != nullptr ? tile.load(epilogue.bias) : Elements<float>();
  tile.store(matrix.out[tile.row], [&](int k) {
    float value = in[k] + bias[k];
    if (epilogue.relu && value <= 0) value = 0;
    if (dropout.threshold != 0)
      value = dropout.is_kept(input_index, tile.get_column(k)) ? value * dropout.scale : 0;
    return value;
  });
}

// An element of `result` is positive only if neither ReLU nor dropout zeroed it. Returns the column sums of
// the gradient over the rows of chunk number chunk.row.
SHARDSAGE_DEVICE Elements<float> relu_backward_chunk(float scale, kernel_args::Input result,
                                                     const ElementwiseArgs& matrix, ThreadTile chunk) {
  Elements<float> sums;
  for (int64_t row = chunk.row * kRowsPerChunk;
       row < (chunk.row + 1) * kRowsPerChunk && row < matrix.row_count; ++row) {
    const Elements<float> results = chunk.load(result[row]);
    Elements<float> gradients = chunk.load(matrix.in[row]);
    for (int k = 0; k < kElementsPerThread; ++k) {
      gradients[k] = results[k] > 0 ? scale * gradients[k] : 0;
      sums[k] += gradients[k];
    }
    chunk.store(matrix.out[row], [&](int k) { return gradients[k]; });
  }
  return sums;
}

SHARDSAGE_DEVICE void lstm_element_forward(const LstmSteps& lstm, kernel_args::Input input_projection,
                                           kernel_args::Input hidden_projection, int64_t i, int64_t column) {
  const int64_t entry = lstm.starts[i] + lstm.step;
  float gates[kGateCount];
  for (int gate = kInput; gate < kGateCount; ++gate) {
    const int64_t offset = gate * lstm.dimension + column;
    const float sum = input_projection[entry][offset] + hidden_projection[i][offset];
    gates[gate] = gate == kCandidate ? tanhf(sum) : 1 / (1 + expf(-sum));
    if (lstm.gates) lstm.gates[entry][offset] = gates[gate];
  }
  const float cell = gates[kInput] * gates[kCandidate] + gates[kForget] * lstm.cell[i][column];
  if (lstm.gates) {
    lstm.cell_states[entry][column] = cell;
    lstm.hidden_states[entry][column] = lstm.hidden[i][column];
  }
  lstm.cell[i][column] = cell;
  lstm.hidden[i][column] = gates[kOutput] * tanhf(cell);
}

SHARDSAGE_DEVICE void lstm_element_backward(const LstmSteps& lstm, kernel_args::Output grad_by_sequence,
                                            kernel_args::Output grad_by_entry, int64_t i, int64_t column) {
  const int64_t entry = lstm.starts[i] + lstm.step;
  float gates[kGateCount];
  for (int gate = kInput; gate < kGateCount; ++gate)
    gates[gate] = lstm.gates[entry][gate * lstm.dimension + column];
  const float tanh_cell = tanhf(lstm.cell_states[entry][column]);
  const float previous_cell = lstm.step > 0 ? lstm.cell_states[entry - 1][column] : 0;
  const float grad_h = lstm.hidden[i][column];
  const float grad_c = lstm.cell[i][column] + grad_h * gates[kOutput] * (1 - tanh_cell * tanh_cell);
  const float upstream[kGateCount] = {grad_c * gates[kCandidate], grad_c * previous_cell,
                                      grad_c * gates[kInput], grad_h * tanh_cell};
  for (int gate = kInput; gate < kGateCount; ++gate) {
    const float y = gates[gate];
    const int64_t offset = gate * lstm.dimension + column;
    grad_by_sequence[i][offset] = grad_by_entry[entry][offset] =
        upstream[gate] * (gate == kCandidate ? 1 - y * y : y - y * y);
  }
  lstm.cell[i][column] = grad_c * gates[kForget];
}

}  // namespace

void apply_epilogue(c10::Device device, const kernel_args::Epilogue& epilogue,
                    const ElementwiseArgs& matrix) {
  for_each_tile(device, matrix.row_count, matrix.dimension,
                [=] SHARDSAGE_DEVICE(ThreadTile tile) { apply_epilogue_tile(epilogue, matrix, tile); });
}

void relu_backward(c10::Device device, float scale, kernel_args::Input result, const ElementwiseArgs& matrix,
                   kernel_args::Output chunk_sums) {
  const int64_t chunk_count = (matrix.row_count + kRowsPerChunk - 1) / kRowsPerChunk;
  for_each_tile(device, chunk_count, matrix.dimension, [=] SHARDSAGE_DEVICE(ThreadTile chunk) {
    const Elements<float> sums = relu_backward_chunk(scale, result, matrix, chunk);
    chunk.store(chunk_sums[chunk.row], [&](int k) { return sums[k]; });
  });
}

void compute_dropout_scales(c10::Device device, const DropoutMask& mask, const int32_t* input_indices,
                            const int32_t* columns, std::span<float> scales) {
  float* out = scales.data();
  for_each(device, scales.size(),
           [=] SHARDSAGE_DEVICE(int64_t i) { out[i] = mask.get_scale(input_indices[i], columns[i]); });
}

void lstm_step(c10::Device device, const LstmSteps& lstm, kernel_args::Input input_projection,
               kernel_args::Input hidden_projection) {
  for_each(device, lstm.active_count * lstm.dimension, [=] SHARDSAGE_DEVICE(int64_t item) {
    lstm_element_forward(lstm, input_projection, hidden_projection, item / lstm.dimension,
                         item % lstm.dimension);
  });
}

void lstm_step_backward(c10::Device device, const LstmSteps& lstm, kernel_args::Output grad_by_sequence,
                        kernel_args::Output grad_by_entry) {
  for_each(device, lstm.active_count * lstm.dimension, [=] SHARDSAGE_DEVICE(int64_t item) {
    lstm_element_backward(lstm, grad_by_sequence, grad_by_entry, item / lstm.dimension,
                          item % lstm.dimension);
  });
}

}  // namespace shardsage::gpu
