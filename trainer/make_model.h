#pragma once

#include <shardsage/trainer/run/model_metadata.h>

namespace shardsage {

// Moves the data of `tensors` to `device` and keeps their identity, so that a module that holds them is moved
// too.
void move_in_place(const std::vector<at::Tensor>& tensors, at::Device device);

// The initial weights depend only on TrainOptions::seed, not on `device`. An empty `factory` selects the
// built-in Stack.
std::shared_ptr<Model> make_model(const ModelMetadata& metadata, const ModelFactory& factory,
                                  at::Device device = at::kCPU);

}  // namespace shardsage
