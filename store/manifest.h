// The metadata of a store. docs/store.md specifies the format.
#pragma once

#include <shardsage/store/dataset.h>

#include <array>
#include <map>
#include <string>
#include <vector>

namespace shardsage {

// A graph that needs none of version 2's arrays is written as version 1, which earlier releases can read.
inline constexpr int kStoreVersion = 2;
inline constexpr std::string_view kStoreFormat = "shardsage store";

enum class FeatureFormat { none, float32, float16, sparse };
template <>
inline constexpr std::array kEnumNames<FeatureFormat>{"none", "float32", "float16", "sparse"};

struct ArrayInfo {
  int64_t bytes = 0;
  // One for each chunk of Manifest::chunk_bytes.
  std::vector<uint64_t> checksums;
};

struct NodeTypeInfo {
  // Empty in an untyped graph.
  std::string name;
  // The nodes of this type have the input indices [first_input_index, first_input_index + node_count).
  int64_t first_input_index = 0;
  int64_t node_count = 0;
  int64_t feature_count = 0;
  FeatureFormat feature_format = FeatureFormat::none;
  bool has_integer_ids = false;
  // The number of nodes of this type that are in a split, and the number of targets on nodes of this type.
  int64_t split_node_count = 0;
  int64_t target_count = 0;
};

struct EdgeTypeInfo {
  // Empty in an untyped graph.
  std::string name;
  // Indices into Manifest::node_types.
  int32_t source_type = 0;
  int32_t destination_type = 0;
  // Whether the edges have a time, a label or features, so that parallel edges are kept.
  bool is_event = false;
  // Counted like Manifest::edge_count.
  int64_t edge_count = 0;
  // Among the training events before valid_from, the fraction that repeat the (source, destination) of
  // another.
  double repeat_fraction = 0;
};

// An edge type in one direction. Relations are ordered by edge type, with the forward one first.
struct Relation {
  // An index into Manifest::edge_types.
  int32_t edge_type = 0;
  // The node types in the direction of messages: a stored edge is in the row of its destination.
  int32_t source_type = 0;
  int32_t destination_type = 0;
  // Whether its edges run from the input's destination to the input's source.
  bool is_reverse = false;
  // The relation that has the same edges in the opposite direction. It is the relation's own index if the
  // relation is symmetric, and -1 in a directed graph.
  int32_t reverse_relation = -1;
  int64_t directed_edge_count = 0;
};

// The labels and the split sizes of edges or targets.
struct ExampleInfo {
  LabelKind label_kind = LabelKind::none;
  std::vector<std::string> label_names;
  // The number of examples in each Split, indexed by its value. An edge and its reverse count once, as does a
  // self-loop.
  std::array<int64_t, 4> split_sizes{};

  int64_t count(Split split) const { return split_sizes[static_cast<int>(split)]; }
  int64_t count_all() const { return split_sizes[0] + split_sizes[1] + split_sizes[2] + split_sizes[3]; }
};

struct Manifest {
  std::string format{kStoreFormat};
  int version = kStoreVersion;
  int64_t node_count = 0;
  // The number of edges after merging duplicates, excluding self-loops. An edge and its reverse count once.
  int64_t edge_count = 0;
  int64_t self_loop_count = 0;
  // The length of arrays::kNeighbors.
  int64_t directed_edge_count = 0;
  int64_t cut_edge_count = 0;
  bool directed = false;
  bool weighted = false;
  // With several node types: the sum of their dimensions, and the first of float16, float32 and sparse that
  // any of them has.
  int64_t feature_count = 0;
  FeatureFormat feature_format = FeatureFormat::none;
  LabelKind label_kind = LabelKind::none;
  std::vector<std::string> label_names;
  int64_t train_node_count = 0;
  int64_t valid_node_count = 0;
  int64_t test_node_count = 0;
  // Part p owns the ids [part_starts[p], part_starts[p + 1]).
  std::vector<int64_t> part_starts;

  // Never empty in a store: an untyped graph has one unnamed node type and one unnamed edge type.
  std::vector<NodeTypeInfo> node_types;
  std::vector<EdgeTypeInfo> edge_types;
  std::vector<Relation> relations;
  // Within each part, nodes are grouped by type. With T node types, the nodes of type t in part p have the
  // ids [type_starts[p * T + t], type_starts[p * T + t + 1]).
  std::vector<int64_t> type_starts;
  int64_t edge_feature_count = 0;
  // Its split sizes are zero without arrays::kEdgeSplits.
  ExampleInfo edge_examples;
  ExampleInfo targets;
  int64_t valid_negative_edge_count = 0;
  int64_t test_negative_edge_count = 0;
  // See Dataset::valid_from.
  Time valid_from = kNoTime;
  // The range of the times of nodes and edges, including the validation and test periods.
  Time min_time = kNoTime;
  Time max_time = kNoTime;

  // A hash of the graph, features, labels and splits in input order, so it does not depend on the
  // partitioning.
  std::string fingerprint;
  // A hash of the edge endpoints, the types and the edge times, without weights, features or labels.
  std::string structure_hash;
  nlohmann::json encoding;
  std::vector<std::string> notes;
  int64_t chunk_bytes = 0;
  std::map<std::string, ArrayInfo, std::less<>> arrays;

  int64_t part_count() const { return std::ssize(part_starts) - 1; }
  double compute_cut_percent() const { return edge_count == 0 ? 0.0 : 100.0 * cut_edge_count / edge_count; }
  // Whether the node types have names.
  bool is_typed() const { return !node_types.empty() && !node_types.front().name.empty(); }
  // Whether nodes or edges have times, in which case the store has arrays::kEdgeTimes.
  bool is_temporal() const;
  int32_t find_input_index_type(InputIndex input_index) const;
  int32_t find_node_id_type(NodeId id) const;
  // The number of nodes of `node_type` whose id is below `id`, which may be node_count. For a node of that
  // type, this is its row in the type's feature table.
  int64_t count_type_nodes_before(int32_t node_type, int64_t id) const;
  // The name of `array` (kFeatures, kFeatureIndptr or kFeatureColumns) in the feature table of `node_type`.
  std::string get_feature_array(std::string_view array, int32_t node_type) const;
  // The total size of the feature tables of all node types.
  int64_t sum_feature_bytes() const;
  // The total size of the arrays in `names`. An array that the store lacks counts as zero.
  int64_t sum_array_bytes(std::initializer_list<std::string_view> names) const;
};

void to_json(nlohmann::json& json, const NodeTypeInfo& record);
void from_json(const nlohmann::json& json, NodeTypeInfo& record);
void to_json(nlohmann::json& json, const EdgeTypeInfo& record);
void from_json(const nlohmann::json& json, EdgeTypeInfo& record);
void to_json(nlohmann::json& json, const Relation& record);
void from_json(const nlohmann::json& json, Relation& record);
void to_json(nlohmann::json& json, const ExampleInfo& record);
void from_json(const nlohmann::json& json, ExampleInfo& record);
void to_json(nlohmann::json& json, const Manifest& manifest);
void from_json(const nlohmann::json& json, Manifest& manifest);

// The original id of a node, which is unique within its type. `names` is from Store::read_names().
std::string format_original_id(const Manifest& manifest, const NodeNames& names, InputIndex input_index);

// Returns the contents of manifest.json, including a checksum of its other fields.
std::string serialize_manifest(const Manifest& manifest);
// Fails if `text` is corrupt or has a version above kStoreVersion. `source` names the file in error messages.
Manifest parse_manifest(std::string_view text, std::string_view source);

}  // namespace shardsage
