#pragma once

#include <shardsage/nn/conv.h>

#include <span>

namespace shardsage {

// A module that the trainer can run, with one layer per block. Exposing the layers individually lets the
// trainer evaluate exactly, layer by layer, on a graph of any size.
class Model : public torch::nn::Module {
 public:
  // Maps one row per source of `block` to one row per destination. Layer 0 is the farthest from the seeds.
  // Edge weights, if enabled, are in block.edata()["weight"].
  virtual at::Tensor layer(int64_t index, const Graph& block, const Rows& input) = 0;

  // If layer(index) only calls one built-in layer, returns that layer, which enables the trainer's fast
  // paths. Otherwise null.
  virtual Conv* get_conv(int64_t /*index*/) { return nullptr; }

  virtual BlockRequirements get_block_requirements(int64_t index) {
    return get_conv(index) != nullptr ? get_conv(index)->get_block_requirements() : BlockRequirements();
  }

  at::Tensor forward(std::span<const Graph> blocks, Rows h) {
    for (size_t i = 0; i < blocks.size(); ++i) h = layer(i, blocks[i], h);
    return h.tensor();
  }
};

// The block's edge weights, or an undefined tensor.
inline at::Tensor get_edge_weights(const Graph& block) {
  return block.edata().contains("weight") ? block.edata()["weight"] : at::Tensor();
}

}  // namespace shardsage
