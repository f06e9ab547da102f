// Uniform negative sampling, shared by the host and the GPU.
#pragma once

#include <c10/core/Device.h>
#include <shardsage/base/index_types.h>
#include <shardsage/base/random.h>

#include <span>

namespace shardsage {

// Maps i to the position in the DestinationPool of negative sample i % samples_per_edge of edge i /
// samples_per_edge.
struct NegativeSamples {
  RandomKey key;
  // Each edge's position in the global batch.
  const int64_t* positions = nullptr;
  int64_t samples_per_edge = 0;
  int64_t node_count = 0;

  SHARDSAGE_HOST_DEVICE InputIndex operator()(int64_t i) const {
    return static_cast<InputIndex>(
        key.derive(positions[i / samples_per_edge]).derive(1 + i % samples_per_edge).uniform_int(node_count));
  }
};

namespace gpu {
void sample_negatives(c10::Device device, const NegativeSamples& samples, std::span<InputIndex> output);
}

}  // namespace shardsage
