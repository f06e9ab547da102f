// Reads a store: a directory with a manifest and flat little-endian arrays, ordered by NodeId.
#pragma once

#include <shardsage/base/file.h>
#include <shardsage/store/manifest.h>

#include <array>
#include <span>
#include <string_view>
#include <vector>

namespace shardsage {

// The names of a store's arrays.
namespace arrays {
// int64, node_count + 1: the start of each node's range in kNeighbors.
inline constexpr std::string_view kIndptr = "offsets";
// NodeId: the sources of each node's in-edges, ordered by (relation, time, input index). The input index is
// the edge's for events, and otherwise the source's, which is then distinct. A self-loop has no reverse edge.
inline constexpr std::string_view kNeighbors = "neighbours";
// float, parallel to kNeighbors. Only if weighted.
inline constexpr std::string_view kWeights = "weights";
// Split, parallel to kNeighbors. Only if the input has an edge split.
inline constexpr std::string_view kEdgeSplits = "arc_splits";
// int16, parallel to kNeighbors: an index into Manifest::relations. Only if there are several.
inline constexpr std::string_view kEdgeRelations = "edge_relations";
// Time, parallel to kNeighbors: the later of the edge's and its source node's times, or kNoTime if neither
// has one. The destination's time is left out, so that a seed at its own time sees its older neighbors. Only
// if Manifest::is_temporal().
inline constexpr std::string_view kEdgeTimes = "edge_times";
// int64, parallel to kNeighbors: the input edge index, which an edge shares with its reverse. Merged
// duplicates get their lowest index. Only if the graph has several node or edge types, times or events.
inline constexpr std::string_view kEdgeIndices = "edge_indices";
// float rows of Manifest::edge_feature_count, parallel to kNeighbors.
inline constexpr std::string_view kEdgeFeatures = "edge_features";
// Like kLabels, but parallel to kNeighbors. See Manifest::edge_examples.
inline constexpr std::string_view kEdgeLabels = "edge_labels";
// Time: one per node. Only if the input has node times.
inline constexpr std::string_view kNodeTimes = "node_times";
// int32, non-negative: a hash that identifies a node in random keys. Unlike its input index, it does not
// change when rows of a later time are added or removed. Only if Manifest::is_temporal().
inline constexpr std::string_view kNodeKeys = "node_keys";
// int32: the out-degree of each node over all relations. It excludes self-loops, and each edge whose own time
// or whose time of either endpoint is Manifest::valid_from or later.
inline constexpr std::string_view kOutDegrees = "out_degrees";
inline constexpr std::string_view kInputIndices = "places";
// The feature table of a node type has one row per node of that type, ordered by NodeId. See
// Manifest::get_feature_array() and Manifest::count_type_nodes_before().
// float or float16 rows; for sparse features, the float values parallel to kFeatureColumns.
inline constexpr std::string_view kFeatures = "features";
// The CSR indptr (int64, row count + 1) and column indices (int32). Only for sparse features.
inline constexpr std::string_view kFeatureIndptr = "feature_offsets";
inline constexpr std::string_view kFeatureColumns = "feature_columns";
// Labels::classes (int32) or Labels::values (float rows). Absent without labels.
inline constexpr std::string_view kLabels = "labels";
inline constexpr std::string_view kSplits = "splits";
// int32: for each node, the number of nodes in the same split with a lower input index.
inline constexpr std::string_view kSplitPositions = "split_positions";
// NodeNames, ordered by input index. Absent if each id equals the node's index within its type.
inline constexpr std::string_view kNameOffsets = "name_offsets";
inline constexpr std::string_view kNames = "names";

// int64, node_count + 1: the start of each node's range in the following arrays, which are ordered by
// (NodeId, target index). All are absent if there are no targets. See Manifest::targets.
inline constexpr std::string_view kTargetIndptr = "target_offsets";
// int32: the target's row in the input.
inline constexpr std::string_view kTargetIndices = "target_indices";
// Time. Only if the targets have times.
inline constexpr std::string_view kTargetTimes = "target_times";
// Like kLabels, kSplits and kSplitPositions.
inline constexpr std::string_view kTargetLabels = "target_labels";
inline constexpr std::string_view kTargetSplits = "target_splits";
inline constexpr std::string_view kTargetSplitPositions = "target_split_positions";

// NodeId rows of (source, destination), in the order of the input. Only if the input provides them.
inline constexpr std::string_view kValidNegativeEdges = "valid_negative_edges";
inline constexpr std::string_view kTestNegativeEdges = "test_negative_edges";

inline constexpr std::array kAll = {kIndptr,
                                    kNeighbors,
                                    kWeights,
                                    kOutDegrees,
                                    kInputIndices,
                                    kFeatures,
                                    kFeatureIndptr,
                                    kFeatureColumns,
                                    kLabels,
                                    kSplits,
                                    kSplitPositions,
                                    kNameOffsets,
                                    kNames,
                                    kEdgeSplits,
                                    kEdgeRelations,
                                    kEdgeTimes,
                                    kEdgeIndices,
                                    kEdgeFeatures,
                                    kEdgeLabels,
                                    kNodeTimes,
                                    kNodeKeys,
                                    kTargetIndptr,
                                    kTargetIndices,
                                    kTargetTimes,
                                    kTargetLabels,
                                    kTargetSplits,
                                    kTargetSplitPositions,
                                    kValidNegativeEdges,
                                    kTestNegativeEdges};
}  // namespace arrays

inline Path get_manifest_path(const Path& directory) { return directory / "manifest.json"; }
inline Path get_array_path(const Path& directory, std::string_view array) {
  return directory / (std::string(array) + ".bin");
}

class Store {
 public:
  // Whether `directory` contains a store's manifest.
  static bool exists(const Path& directory);

  // Reads the manifest only.
  explicit Store(Path directory);

  const Path& directory() const { return directory_; }
  const Manifest& manifest() const { return manifest_; }

  // Reads on all threads, and verifies the checksum of every chunk that the range touches.
  void read_bytes(std::string_view array, int64_t offset, std::span<std::byte> out) const;

  template <class T>
  std::vector<T> read(std::string_view array, int64_t begin, int64_t count) const {
    std::vector<T> values(count);
    read_bytes(array, begin * sizeof(T), std::as_writable_bytes(std::span(values)));
    return values;
  }

  template <class T>
  std::vector<T> read_all(std::string_view array) const {
    return read<T>(array, 0, get_array_info(array).bytes / sizeof(T));
  }

  NodeNames read_names() const;
  // Ordered by NodeId.
  Labels read_labels() const;
  // Reads kEdgeLabels or kTargetLabels, in the order of the array.
  Labels read_labels(std::string_view array, const ExampleInfo& examples) const;

  // Reads every chunk of every array, and fails on the first corrupt one.
  void verify() const;

 private:
  const ArrayInfo& get_array_info(std::string_view array) const;
  File open_array(std::string_view array) const;
  void read_chunk(const File& file, const ArrayInfo& array, int64_t chunk, std::span<std::byte> out) const;
  int64_t get_chunk_size(const ArrayInfo& array, int64_t chunk) const;

  Path directory_;
  Manifest manifest_;
};

}  // namespace shardsage
