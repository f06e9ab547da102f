// The kernels of kernels.h that have separate implementations for the CPU (cpu/) and for a GPU (cuda/).
#pragma once

#include <shardsage/nn/kernels/kernels.h>

namespace shardsage::kernels {

namespace on_cpu {
at::Tensor epilogue_forward(const at::Tensor& x, const Epilogue& epilogue);
at::Tensor linear_forward(const at::Tensor& x, const at::Tensor& weight, const Epilogue& epilogue,
                          const at::Tensor& destination);
LinearGradients linear_backward(const LinearBackwardArgs& args, const at::Tensor& grad_output);
at::Tensor lstm_forward(const Lstm& lstm, const at::Tensor& inputs, const at::Tensor& bias);
at::Tensor lstm_backward(const Lstm& lstm, const at::Tensor& grad_output);
}  // namespace on_cpu

namespace on_gpu {
at::Tensor epilogue_forward(const at::Tensor& x, const Epilogue& epilogue);
at::Tensor linear_forward(const at::Tensor& x, const at::Tensor& weight, const Epilogue& epilogue);
LinearGradients linear_backward(const LinearBackwardArgs& args, const at::Tensor& grad_output);
at::Tensor lstm_forward(const Lstm& lstm, const at::Tensor& inputs, const at::Tensor& bias);
at::Tensor lstm_backward(const Lstm& lstm, const at::Tensor& grad_output);
}  // namespace on_gpu

}  // namespace shardsage::kernels
