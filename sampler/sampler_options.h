#pragma once

#include <shardsage/base/enum_names.h>
#include <shardsage/graph/block_needs.h>

#include <cstdint>
#include <vector>

namespace shardsage {

inline constexpr int64_t kAllNeighbors = -1;

// edata, int64: the input index of each edge of a block. See SamplerOptions::edge_indices.
inline constexpr const char* kEdgeIndexField = "edge_index";

// What edge weights are used for.
enum class EdgeWeights { none, messages, sampling };
template <>
inline constexpr std::array kEnumNames<EdgeWeights>{"none", "messages", "sampling"};

struct SamplerOptions {
  // One fanout per layer, starting with the hop adjacent to the seeds. It applies to each relation.
  std::vector<int64_t> fanout;
  bool labor = false;
  BlockRequirements requirements;
  // Samples the latest visible edges of each relation that has times.
  bool most_recent = false;
  // Sets kEdgeIndexField on the blocks. It requires ShareOptions::edge_examples.
  bool edge_indices = false;
};

}  // namespace shardsage
