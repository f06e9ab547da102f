// Named float32 tensors and a JSON description, as a safetensors file with a checksum.
#pragma once

#include <ATen/core/Tensor.h>
#include <shardsage/base/file.h>
#include <shardsage/comm/group.h>
#include <shardsage/trainer/run/named_tensors.h>

#include <map>
#include <nlohmann/json.hpp>

namespace shardsage {

// The format version of the models and checkpoints that are written. Every earlier one can be read.
inline constexpr int kRunFormatVersion = 2;

struct TensorFile {
  NamedTensors tensors;
  nlohmann::json description;
  int format_version = kRunFormatVersion;
};

void write_tensor_file(const Path& path, const TensorFile& file);

// Collective. Only rank 0 needs access to the file.
TensorFile read_tensor_file(const Group& group, const Path& path);

}  // namespace shardsage
