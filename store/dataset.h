// An input graph as the readers return it, with nodes identified by input index. Edges and dense features can
// be larger than memory, so they are read in ranges.
#pragma once

#include <shardsage/base/enum_names.h>
#include <shardsage/base/host_csr.h>
#include <shardsage/base/index_types.h>
#include <shardsage/base/time.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardsage {

// Output buffers for a range of consecutive edges. `weights` is empty if the caller does not request them.
struct EdgeRange {
  std::span<InputIndex> sources;
  std::span<InputIndex> destinations;
  std::span<float> weights;
};

// The edges as listed in the input, which may include duplicates, self-loops and either or both directions.
struct EdgeList {
  int64_t count = 0;
  bool weighted = false;
  // Fills `out` with the edges from index `begin` onward. Fails if a node id is out of range. Thread-safe.
  std::function<void(int64_t begin, const EdgeRange& out)> read;
  // Set if the input is known to list every edge in both directions, which halves the work of
  // build_adjacency().
  bool symmetric = false;
};

// A CSR matrix whose column indices are ascending and distinct within each row.
struct SparseMatrix : HostCsr<std::vector<int32_t>> {
  std::vector<float> values;
};

// Node features, either dense or sparse. A `dimension` of zero means that the graph has none.
struct Features {
  int64_t dimension = 0;
  // Fills `out` with whole rows from row `begin` onward. Fails if a value is not finite. Thread-safe.
  std::function<void(int64_t begin, std::span<float> out)> read_dense;
  SparseMatrix sparse;

  bool is_sparse() const { return !sparse.indptr.empty(); }
};

enum class LabelKind { none, classes, multilabel, numbers };
template <>
inline constexpr std::array kEnumNames<LabelKind>{"none", "classes", "multilabel", "numbers"};

struct Labels {
  LabelKind kind = LabelKind::none;
  // The name in the input of each class, label or regression target.
  std::vector<std::string> names;
  // For LabelKind::classes: each node's index into `names`, or -1 if it is unlabeled.
  std::vector<int32_t> classes;
  // For the other kinds: a row-major matrix of node_count by names.size(), with NaN for a missing label.
  std::vector<float> values;
};

enum class Split : uint8_t { none, train, valid, test };

// The original id of each node, as text. Empty if each id equals the node's index within its type.
struct NodeNames {
  std::vector<int64_t> indptr;
  std::string bytes;

  bool empty() const { return indptr.empty(); }
  std::string_view operator[](InputIndex input_index) const {
    return std::string_view(bytes).substr(indptr[input_index], indptr[input_index + 1] - indptr[input_index]);
  }
};

struct NodeType {
  std::string name;
  int64_t node_count = 0;
  // One row per node of this type. Each type has its own dimension, which may be zero.
  Features features;
  // Whether the input's ids of this type are integers, so that typed output formats return integers.
  bool has_integer_ids = false;
};

struct EdgeType {
  std::string name;
  // Indices into Dataset::node_types.
  int32_t source_type = 0;
  int32_t destination_type = 0;
  // False if the input has no time, label or feature column for this type, although other types do. Its edges
  // are then not events, so duplicates are merged.
  bool has_columns = true;
};

// Examples that are given as a table of (node, time, label). A node may occur in many of them.
struct Targets {
  std::vector<InputIndex> nodes;
  // Empty if the examples have no time.
  std::vector<Time> times;
  // One row per example.
  Labels labels;
  std::vector<Split> splits;
};

// Node pairs that the input provides as the negative samples of an evaluation split.
struct NegativeEdges {
  std::vector<InputIndex> sources;
  std::vector<InputIndex> destinations;
};

struct Dataset {
  // The total over all node types.
  int64_t node_count = 0;
  bool directed = false;
  EdgeList edges;
  // The features of a graph without `node_types`. See get_features().
  Features features;
  // One row per node, of any type.
  Labels labels;
  // The split of each node. Only labeled nodes are in a split.
  std::vector<Split> splits;
  NodeNames names;
  // For a graph without `node_types`: see NodeType::has_integer_ids. Implied by empty `names`.
  bool has_integer_ids = false;

  // The types are consecutive ranges of input indices, in this order. If empty, the graph has one unnamed
  // type. An id in `names` is unique only within its type.
  std::vector<NodeType> node_types;
  // If empty, the graph has one unnamed edge type. Not empty if `node_types` is not.
  std::vector<EdgeType> edge_types;

  // The edge columns. Each is empty, or has one row per edge in `edges`.
  std::vector<Split> edge_splits;
  // Indices into `edge_types`. May be empty if there is only one.
  std::vector<uint16_t> edge_type_indices;
  std::vector<Time> edge_times;
  // Always dense. The columns of different edge types are concatenated, with zeros for the other types.
  Features edge_features;
  Labels edge_labels;

  // Empty, or one per node. An edge is visible only after its own time and its source node's time.
  std::vector<Time> node_times;
  // The start of the validation period of a graph with times. No statistic may use a row from this time on.
  Time valid_from = kNoTime;
  Targets targets;
  NegativeEdges valid_negative_edges;
  NegativeEdges test_negative_edges;

  // The encoding of table columns into features, kept so that another table can be encoded identically.
  nlohmann::json encoding;
  // Messages for the user that describe how the input was interpreted, one line each.
  std::vector<std::string> notes;
  // The keys of the input options that apply to this input format.
  std::set<std::string> applicable_options;

  bool is_temporal() const { return !edge_times.empty() || !node_times.empty(); }
  int64_t count_node_types() const { return std::max<int64_t>(1, std::ssize(node_types)); }
  const Features& get_features(int64_t node_type) const {
    return node_types.empty() ? features : node_types[node_type].features;
  }
};

}  // namespace shardsage
