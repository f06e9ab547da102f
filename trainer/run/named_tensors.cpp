#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/model.h>
#include <shardsage/trainer/run/named_tensors.h>

#include <ranges>

namespace shardsage {

NamedTensors get_state_tensors(const Model& model) {
  NamedTensors tensors;
  for (const auto& named : {model.named_parameters(), model.named_buffers()}) {
    for (const auto& item : named) tensors[item.key()] = item.value().detach();
  }
  return tensors;
}

NamedTensors clone_tensors(const NamedTensors& tensors) {
  NamedTensors copy;
  for (const auto& [name, tensor] : tensors) copy[name] = tensor.clone();
  return copy;
}

void copy_tensors(const NamedTensors& destination, const NamedTensors& source) {
  require(std::ranges::equal(std::views::keys(destination), std::views::keys(source)),
          "the model has the tensors {}, but the saved one has {}", std::views::keys(destination),
          std::views::keys(source));
  for (const auto& [name, tensor] : destination) {
    const at::Tensor& saved = source.at(name);
    require(tensor.sizes() == saved.sizes(), "the model's {} has the shape {}, but the saved one has {}",
            name, tensor.sizes(), saved.sizes());
    tensor.copy_(saved);
  }
}

}  // namespace shardsage
