// The nodes of one type: the rows of their table and arrays, joined with the endpoints of the edges on the
// ids.
#pragma once

#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/tables/node_table.h>

namespace shardsage::ingest {

// Ids that refer to nodes of one type.
struct EndpointIds {
  std::string origin;
  IdTable& ids;
  // If not empty, only the ids whose element has a bit of `side_mask` refer to this type.
  std::span<const uint8_t> sides;
  uint8_t side_mask = 0;
  // Set by NodeSet::join() to each id's index within the type. Left empty if that equals its index in `ids`.
  std::vector<InputIndex> indices;
};

class NodeSet {
 public:
  // Opens the node table. `entry` and `context` must outlive this object.
  NodeSet(NodeSchema& entry, const ReadContext& context);

  const Table* get_table() const { return reader_ ? &reader_->table() : nullptr; }
  bool has_rows() const { return !entry.file.empty() || !entry.features.empty() || !entry.labels.empty(); }

  // The stages, in order. read_rows() reads all files but the columns that become features.
  void read_rows(const IdPredicate& is_known_id, LabelDetection label_detection);
  // Adds the nodes that occur only among `endpoints`, and extends the columns to them. If `may_take_ids`, an
  // id table that defines all nodes is moved from.
  void join(std::span<EndpointIds> endpoints, bool may_take_ids);
  Features read_features(const FitInput& input);

  // The ids that the type's own files list, before join(). Null if they are only arrays.
  const IdTable* get_listed_ids() const;
  int64_t size() const { return nodes.ids.size(); }

  NodeSchema& entry;
  // The first `table_row_count` nodes are the rows of the table.
  NodeTable nodes;
  int64_t table_row_count = 0;
  // Whether the user or a trained model has said which column is the time, if any.
  bool has_time_choice = false;
  // The input index of the type's first node.
  int64_t first_index = 0;

 private:
  void merge_notes_and_options(const NodeTable& table) const;
  InputOptions get_label_options() const;
  NodeTable read_keyed_features(const IdPredicate& is_known_id);
  bool is_in_table_order(const std::string& name, int64_t row_count) const;
  int64_t add_endpoints(std::span<EndpointIds> endpoints, bool may_take_ids);
  void check_table_ids(std::span<const EndpointIds> endpoints, int64_t endpoint_count) const;
  void join_keyed_features(const std::string& origin);
  void join_arrays(std::span<EndpointIds> endpoints);
  void read_split_file(const Path& file, Split split);

  const ReadContext& context_;
  nlohmann::json saved_;
  std::unique_ptr<NodeTableReader> reader_;
  std::optional<NodeTable> keyed_features_;
  std::optional<FeatureMatrix> matrix_;
  // The row of each node in the arrays of features and labels, or -1. Empty if there are none.
  std::vector<InputIndex> array_rows_;
  int64_t array_row_count_ = 0;
  // The features from a file other than the node table, for all nodes.
  Features extra_features_;
};

}  // namespace shardsage::ingest
