// Small test graphs, stored in std::vectors.
#pragma once

#include <shardsage/store/dataset.h>

#include <utility>

namespace shardsage::test {

struct GraphSpec {
  int64_t node_count = 0;
  // (source, destination) pairs.
  std::vector<std::pair<InputIndex, InputIndex>> edges;
  // One per edge, or empty.
  std::vector<float> weights;
  bool directed = false;
  // `features` is row-major, with shape (node_count, feature_dimension).
  int64_t feature_dimension = 0;
  std::vector<float> features;
  // Passes the features as a SparseMatrix. The store chooses its format from the values regardless.
  bool sparse = false;
  // One per node, with -1 for an unlabeled node; or empty.
  std::vector<int32_t> classes;
  // Unless `label_kind` is LabelKind::classes, `label_values` holds one label per node.
  LabelKind label_kind = LabelKind::classes;
  std::vector<float> label_values;
  // One per node, or empty.
  std::vector<Split> splits;
  // One per node, or empty.
  std::vector<std::string> names;
};

Dataset to_dataset(GraphSpec spec);

struct RandomGraphOptions {
  int64_t node_count = 200;
  // The edge count before duplicates are merged. Self-loops and isolated nodes can occur.
  int64_t edge_count = 800;
  int64_t feature_dimension = 8;
  int class_count = 4;
  bool directed = false;
  bool weighted = false;
  // Makes 5% of the feature values nonzero. The store keeps them sparse if feature_dimension >= 32.
  bool sparse = false;
  uint64_t seed = 0;
};

// Degrees are skewed, and both features and neighbors correlate with a node's class. 10% of the nodes are
// unlabeled; the rest are split 60/20/20 into train, valid and test.
GraphSpec make_random_graph(const RandomGraphOptions& options = {});

struct TypedGraphOptions {
  // If true, the node types are user (8 dense features, text ids), item (64 sparse features, integer ids) and
  // tag (no features, text ids), and the edge types are rates (user to item), tagged (item to tag) and
  // follows (user to user). Otherwise the graph is untyped, and has only the users and their `rates` edges to
  // each other.
  bool typed = true;
  int64_t user_count = 120;
  int64_t item_count = 80;
  int64_t tag_count = 12;
  // The number of `rates` edges, including parallel ones. The other edge types have a quarter as many each.
  int64_t edge_count = 1200;
  int class_count = 4;
  bool directed = false;
  bool weighted = false;
  // The next three add columns to the `rates` edges, which makes them events. Times are whole days in [1,
  // kDayCount], so there are ties.
  bool edge_times = false;
  // Two classes: whether the endpoints have the same latent class.
  bool edge_labels = false;
  // Three dimensions, the first of which correlates with the edge label.
  bool edge_features = false;
  // Times for the items, or for the users of an untyped graph, in the first half of the days.
  bool node_times = false;
  // Splits the `rates` edges; the other edges are in Split::train. Implied by `edge_times` and `edge_labels`.
  bool edge_splits = false;
  // The number of targets on users, labeled with the user's latent class. They replace the node labels, and
  // have times if the graph does.
  int64_t target_count = 0;
  // The number of validation and of test negative edges, between the endpoint types of `rates`.
  int64_t negative_edge_count = 0;
  uint64_t seed = 0;
};

inline constexpr Time kDay = 86'400 * kMicrosecondsPerSecond;
inline constexpr int64_t kDayCount = 100;
inline constexpr Time kValidFrom = 71 * kDay;
inline constexpr Time kTestFrom = 86 * kDay;

// Node i of each type has the latent class i % class_count, with which features and neighbors correlate. The
// users are labeled with it. Edges and targets with times are split at kValidFrom and kTestFrom, and all
// other examples randomly, 60/20/20. The `rates` edges come first.
Dataset make_typed_graph(const TypedGraphOptions& options = {});

// A Dataset's edge list and dense features, from and to vectors, for tests that modify a generated graph.
using EdgePairs = std::vector<std::pair<InputIndex, InputIndex>>;
EdgeList to_edge_list(EdgePairs edges, std::vector<float> weights = {});
EdgePairs read_edge_pairs(const EdgeList& edges);
Features to_dense_features(int64_t dimension, std::vector<float> values);
// `features` may be dense or sparse.
std::vector<float> read_feature_rows(const Features& features, int64_t row_count);

}  // namespace shardsage::test
