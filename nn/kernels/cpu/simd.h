// Single-threaded SIMD kernels over raw pointers. Each is written once with Highway and dispatched at run
// time to the best instruction set of the processor.
#pragma once

#include <shardsage/nn/kernels/kernel_args.h>

namespace shardsage::simd {

using namespace kernel_args;

// Each processes the rows [begin, end).
void sum_messages(const Sum& sum, int64_t begin, int64_t end);
void min_max_messages(const MinMax& min_max, int64_t begin, int64_t end);
void multiply_edges(const EdgeProducts& products, int64_t begin, int64_t end);

struct Tile {
  int64_t rows = 0;
  int64_t columns = 0;
};

// `in`, `out`, `grad_output` and `result` point to the start of the tile, which is row `first_row` of the
// whole matrix.
void apply_epilogue(const kernel_args::Epilogue& epilogue, int64_t first_row, Tile tile, Input in,
                    Output out);
// `result` is the output of apply_epilogue().
void epilogue_backward(const kernel_args::Epilogue& epilogue, int64_t first_row, Tile tile, Input grad_output,
                       Input result, Output out);

void add_column_sums(Tile tile, Input in, float* sums);
void transpose(Tile tile, Input in, Output out);

// out += transpose(left) * right, skipping the zeros of `left`, a tile of at most kSparseRows rows. Returns
// false and leaves `out` unchanged if `left` is too dense for this to be faster.
inline constexpr int64_t kSparseRows = 64;
bool add_sparse_matmul(Tile tile, Input left, Input right, int64_t right_columns, Output out);

// One step of one LSTM sequence. Gates are in PyTorch's order: input, forget, cell, output.
struct LstmStep {
  int64_t dimension = 0;
  // The activated gates, and the cell state before (null: zeros) and after the step.
  float* gates = nullptr;
  const float* previous_cell = nullptr;
  float* cell = nullptr;
};
// `hidden_projection` is null at the first step.
void lstm_step(const LstmStep& step, const float* input_projection, const float* hidden_projection,
               const float* bias, float* hidden);
// `grad_hidden` and `grad_cell` are the gradients of the states after the step. Writes `grad_gates`, and
// overwrites `grad_cell` with the gradient of the previous cell state.
void lstm_step_backward(const LstmStep& step, const float* grad_hidden, float* grad_cell, float* grad_gates);

}  // namespace shardsage::simd
