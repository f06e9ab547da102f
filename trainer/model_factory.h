#pragma once

#include <shardsage/nn/stack_options.h>

#include <functional>
#include <memory>

namespace shardsage {

class Model;

// Creates a custom model, which must have one layer for each entry of the fanout.
using ModelFactory = std::function<std::shared_ptr<Model>(const StackShape&)>;

}  // namespace shardsage
