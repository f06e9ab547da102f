// Input size limits, as documented in docs/data.md.
#pragma once

#include <shardsage/base/error.h>
#include <shardsage/base/index_types.h>

#include <algorithm>

namespace shardsage::ingest {

inline constexpr int64_t kMaxFeatures = 1 << 24;
inline constexpr int64_t kMaxClasses = 1 << 16;
inline constexpr int64_t kMaxEdgeTypes = 1 << 13;
inline constexpr int64_t kMaxLineBytes = 4 << 20;
// Limit on node count times label count, for labels stored as a dense matrix.
inline constexpr int64_t kMaxLabelMatrixSize = int64_t{1} << 31;

// The largest node count that a file with `entry_count` entries may declare. A node takes memory even if no
// entry refers to it, so a small file must not be able to declare a huge graph.
constexpr int64_t compute_max_node_count(int64_t entry_count) {
  return std::min(kMaxNodes, (1 << 20) + 64 * std::min(entry_count, kMaxNodes));
}

inline void check_node_count(std::string_view file, int64_t node_count, int64_t entry_count) {
  require(node_count >= 0 && node_count <= compute_max_node_count(entry_count),
          "{} declares {} nodes; the limit for a file with {} entries is {}", file, node_count, entry_count,
          compute_max_node_count(entry_count));
}

inline void check_feature_count(std::string_view file, int64_t dimension) {
  require(dimension >= 0 && dimension <= kMaxFeatures, "{} has {} features per node; the limit is {}", file,
          dimension, kMaxFeatures);
}

}  // namespace shardsage::ingest
