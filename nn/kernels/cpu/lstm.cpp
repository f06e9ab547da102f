// The LSTM aggregator as one packed pass over all in-degrees. Sequences are sorted by descending length and
// split into batches. One thread runs all steps of a batch, and the sequences that are active at a step are
// always a prefix of the batch.
#include <shardsage/base/parallel.h>
#include <shardsage/nn/kernels/backends.h>
#include <shardsage/nn/kernels/cpu/matmul.h>
#include <shardsage/nn/kernels/pointers.h>

namespace shardsage::kernels::on_cpu {
namespace {

class SequenceBatch {
 public:
  SequenceBatch(std::span<const int64_t> sequences, const int64_t* indptr)
      : sequences_(sequences), indptr_(indptr) {}

  int64_t size() const { return std::ssize(sequences_); }
  int64_t get_sequence(int64_t slot) const { return sequences_[slot]; }
  int64_t get_entry(int64_t slot, int64_t step) const { return indptr_[sequences_[slot]] + step; }
  int64_t step_count() const { return indptr_[sequences_[0] + 1] - indptr_[sequences_[0]]; }

  int64_t count_active(int64_t step) const {
    const auto is_active = [&](int64_t sequence) { return indptr_[sequence + 1] - indptr_[sequence] > step; };
    return std::ranges::partition_point(sequences_, is_active) - sequences_.begin();
  }

 private:
  std::span<const int64_t> sequences_;
  const int64_t* indptr_;
};

void for_each_batch(const at::Tensor& indptr, const std::function<void(const SequenceBatch&)>& body) {
  const at::Tensor order = indptr.diff().argsort(/*stable=*/true, 0, /*descending=*/true);
  const auto sequences = as_span<const int64_t>(order);
  parallel_for(sequences.size(), kTileRows / 2, [&](int64_t begin, int64_t end) {
    body(SequenceBatch(sequences.subspan(begin, end - begin), get_pointer<int64_t>(indptr)));
  });
}

// A zero-initialized matrix with one row per sequence of a batch.
class StateBuffer {
 public:
  StateBuffer(const SequenceBatch& batch, int64_t dimension)
      : storage_(allocate_pooled({batch.size(), dimension})), rows_(to_strided(storage_)) {
    std::ranges::fill(as_span<float>(storage_), 0);
  }
  float* operator[](int64_t slot) const { return rows_[slot]; }
  simd::Output rows() const { return rows_; }

 private:
  at::Tensor storage_;
  simd::Output rows_;
};

// The gates and cell states that the forward pass saves for the backward pass.
struct SavedStates {
  explicit SavedStates(const Lstm& lstm)
      : dimension(lstm.hidden_weight.size(1)),
        gates(to_strided(lstm.gates)),
        cell_states(to_strided(lstm.cell_states)) {}

  simd::LstmStep get_step(int64_t entry, int64_t step) const {
    return {dimension, gates[entry], step > 0 ? cell_states[entry - 1] : nullptr, cell_states[entry]};
  }

  int64_t dimension;
  simd::Output gates;
  simd::Output cell_states;
};

}  // namespace

at::Tensor lstm_forward(const Lstm& lstm, const at::Tensor& inputs, const at::Tensor& bias) {
  const bool save_for_backward = lstm.gates.defined();
  const int64_t dimension = lstm.hidden_weight.size(1);
  at::Tensor last_hidden = allocate_pooled({lstm.indptr.numel() - 1, dimension});
  const PackedMatrix weight(lstm.hidden_weight.t());
  const SavedStates saved(lstm);
  const simd::Input input_projection = to_strided(inputs);
  const simd::Output hidden_states = to_strided(lstm.hidden_states);
  const float* biases = get_pointer(bias);
  for_each_batch(lstm.indptr, [&](const SequenceBatch& batch) {
    const StateBuffer hidden(batch, dimension);
    const StateBuffer cell(batch, dimension);
    const StateBuffer gates(batch, 4 * dimension);
    for (int64_t step = 0; step < batch.step_count(); ++step) {
      const int64_t active_count = batch.count_active(step);
      if (step > 0) weight.multiply(active_count, hidden.rows(), gates.rows());
      for (int64_t i = 0; i < active_count; ++i) {
        const int64_t entry = batch.get_entry(i, step);
        if (save_for_backward) std::copy_n(hidden[i], dimension, hidden_states[entry]);
        simd::lstm_step(save_for_backward ? saved.get_step(entry, step)
                                          : simd::LstmStep{dimension, gates[i], cell[i], cell[i]},
                        input_projection[entry], step > 0 ? gates[i] : nullptr, biases, hidden[i]);
      }
    }
    for (int64_t i = 0; i < batch.size(); ++i)
      std::copy_n(hidden[i], dimension, to_strided(last_hidden)[batch.get_sequence(i)]);
  });
  return last_hidden;
}

at::Tensor lstm_backward(const Lstm& lstm, const at::Tensor& grad_output) {
  const int64_t dimension = lstm.hidden_weight.size(1);
  at::Tensor result = allocate_pooled(lstm.gates.sizes());
  const PackedMatrix weight(lstm.hidden_weight);
  const SavedStates saved(lstm);
  const simd::Output out = to_strided(result);
  for_each_batch(lstm.indptr, [&](const SequenceBatch& batch) {
    const StateBuffer hidden(batch, dimension);
    const StateBuffer cell(batch, dimension);
    const StateBuffer gates(batch, 4 * dimension);
    for (int64_t i = 0; i < batch.size(); ++i)
      std::copy_n(to_strided(grad_output)[batch.get_sequence(i)], dimension, hidden[i]);
    for (int64_t step = batch.step_count() - 1; step >= 0; --step) {
      const int64_t active_count = batch.count_active(step);
      for (int64_t i = 0; i < active_count; ++i) {
        const int64_t entry = batch.get_entry(i, step);
        simd::lstm_step_backward(saved.get_step(entry, step), hidden[i], cell[i], gates[i]);
        std::copy_n(gates[i], 4 * dimension, out[entry]);
      }
      if (step > 0) weight.multiply(active_count, gates.rows(), hidden.rows());
    }
  });
  return result;
}

}  // namespace shardsage::kernels::on_cpu
