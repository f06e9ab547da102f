#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

namespace shardsage {

class Model;

using NamedTensors = std::map<std::string, at::Tensor>;

// The model's parameters and buffers. The tensors share storage with the model.
NamedTensors get_state_tensors(const Model& model);
NamedTensors clone_tensors(const NamedTensors& tensors);
// Copies the values in place. Fails unless the names and shapes match.
void copy_tensors(const NamedTensors& destination, const NamedTensors& source);

}  // namespace shardsage
