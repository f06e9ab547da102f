// The element-wise part of an LSTM step, forward and backward.
#include <shardsage/base/simd_targets.h>
#include <shardsage/nn/kernels/cpu/simd.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardsage/nn/kernels/cpu/simd_lstm.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <shardsage/nn/kernels/cpu/lanes-inl.h>

HWY_BEFORE_NAMESPACE();
namespace shardsage::simd::HWY_NAMESPACE {
namespace {

enum Gate { kInput, kForget, kCandidate, kOutput };

HWY_INLINE Floats make_ones() { return hn::Set(kFloats, 1); }

HWY_INLINE Floats sigmoid(Floats x) {
  // hn::Exp accepts arguments up to 104. Clamping x at -80 stays in that range, and the sigmoid is negligible
  // there.
  const Floats limit = hn::Set(kFloats, -80);
  return hn::Div(make_ones(),
                 hn::Add(make_ones(), hn::Exp(kFloats, hn::Neg(hn::IfThenElse(hn::Lt(x, limit), limit, x)))));
}

HWY_INLINE Floats sigmoid_derivative(Floats y) { return hn::NegMulAdd(y, y, y); }

HWY_INLINE Floats tanh_derivative(Floats y) { return hn::NegMulAdd(y, y, make_ones()); }

}  // namespace

void LstmStepForward(const LstmStep& step, const float* input_projection, const float* hidden_projection,
                     const float* bias, float* hidden) {
  for_each_vector(step.dimension, [&](int64_t column, auto count) HWY_ATTR {
    Floats gates[4];
#pragma GCC unroll 4
    for (int gate = kInput; gate <= kOutput; ++gate) {
      const int64_t offset = gate * step.dimension + column;
      Floats sum = hn::Add(load(input_projection + offset, count), load(bias + offset, count));
      if (hidden_projection != nullptr) sum = hn::Add(sum, load(hidden_projection + offset, count));
      gates[gate] = gate == kCandidate ? hn::Tanh(kFloats, sum) : sigmoid(sum);
      store(gates[gate], step.gates + offset, count);
    }
    Floats cell = hn::Mul(gates[kInput], gates[kCandidate]);
    if (step.previous_cell != nullptr)
      cell = hn::MulAdd(gates[kForget], load(step.previous_cell + column, count), cell);
    store(cell, step.cell + column, count);
    store(hn::Mul(gates[kOutput], hn::Tanh(kFloats, cell)), hidden + column, count);
  });
}

void LstmStepBackward(const LstmStep& step, const float* grad_hidden, float* grad_cell, float* grad_gates) {
  for_each_vector(step.dimension, [&](int64_t column, auto count) HWY_ATTR {
    const auto load_gate = [&](Gate gate_index) HWY_ATTR {
      return load(step.gates + gate_index * step.dimension + column, count);
    };
    const auto store_gate_grad = [&](Gate gate_index, Floats upstream, Floats other, Floats derivative)
                                     HWY_ATTR {
                                       store(hn::Mul(hn::Mul(upstream, other), derivative),
                                             grad_gates + gate_index * step.dimension + column, count);
                                     };
    const Floats tanh_cell = hn::Tanh(kFloats, load(step.cell + column, count));
    const Floats previous_cell_value =
        step.previous_cell != nullptr ? load(step.previous_cell + column, count) : hn::Zero(kFloats);
    const Floats grad_h = load(grad_hidden + column, count);
    const Floats grad_c = hn::MulAdd(hn::Mul(grad_h, load_gate(kOutput)), tanh_derivative(tanh_cell),
                                     load(grad_cell + column, count));
    store_gate_grad(kInput, grad_c, load_gate(kCandidate), sigmoid_derivative(load_gate(kInput)));
    store_gate_grad(kForget, grad_c, previous_cell_value, sigmoid_derivative(load_gate(kForget)));
    store_gate_grad(kCandidate, grad_c, load_gate(kInput), tanh_derivative(load_gate(kCandidate)));
    store_gate_grad(kOutput, grad_h, tanh_cell, sigmoid_derivative(load_gate(kOutput)));
    store(hn::Mul(grad_c, load_gate(kForget)), grad_cell + column, count);
  });
}

}  // namespace shardsage::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardsage::simd {

HWY_EXPORT(LstmStepForward);
HWY_EXPORT(LstmStepBackward);

void lstm_step(const LstmStep& step, const float* input_projection, const float* hidden_projection,
               const float* bias, float* hidden) {
  HWY_DYNAMIC_DISPATCH(LstmStepForward)(step, input_projection, hidden_projection, bias, hidden);
}

void lstm_step_backward(const LstmStep& step, const float* grad_hidden, float* grad_cell, float* grad_gates) {
  HWY_DYNAMIC_DISPATCH(LstmStepBackward)(step, grad_hidden, grad_cell, grad_gates);
}

}  // namespace shardsage::simd
#endif
