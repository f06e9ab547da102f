#include <shardsage/nn/stack.h>
#include <shardsage/trainer/make_model.h>

namespace shardsage {

void move_in_place(const std::vector<at::Tensor>& tensors, at::Device device) {
  for (const at::Tensor& tensor : tensors) {
    if (tensor.device() != device) tensor.set_data(tensor.detach().to(device));
  }
}

std::shared_ptr<Model> make_model(const ModelMetadata& metadata, const ModelFactory& factory,
                                  at::Device device) {
  at::manual_seed(metadata.options.seed);
  std::shared_ptr<Model> model =
      factory ? factory(metadata.shape) : std::make_shared<Stack>(metadata.options.stack, metadata.shape);
  move_in_place(model->parameters(), device);
  move_in_place(model->buffers(), device);
  return model;
}

}  // namespace shardsage
