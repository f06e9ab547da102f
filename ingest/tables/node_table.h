// Reads node attributes (features, labels, splits, times and foreign keys), keyed by the user's ids.
#pragma once

#include <shardsage/ingest/tables/attributes.h>
#include <shardsage/ingest/tables/id_column.h>
#include <shardsage/ingest/tables/table_features.h>

namespace shardsage::ingest {

struct ForeignKey {
  std::string column;
  // For each row, an index into `values`.
  std::vector<InputIndex> codes;
  IdTable values;
};

struct NodeTable {
  std::string name;
  // The ids and all other columns are in row order.
  IdTable ids;
  // Whether the table has no id column, so that the ids are the 0-based row indices.
  bool ids_are_row_indices = false;
  // Whether the file declares the ids as strings, even if they consist of digits.
  bool has_string_ids = false;
  Features features;
  Labels labels;
  std::vector<Split> splits;
  // kNoTime where the time is missing.
  std::vector<Time> times;
  // Parallel to NodeSchema::foreign_keys.
  std::vector<ForeignKey> foreign_keys;
  // These three have the same meaning as the Dataset fields of the same names.
  std::set<std::string> applicable_options;
  nlohmann::json encoding = nlohmann::json::object();
  std::vector<std::string> notes;
};

// Which label columns a node table detects if the schema names none.
enum class LabelDetection { none, by_name, by_name_or_elimination };

// Reads a table in two stages, because the encoders may learn only from the training split and the training
// period, which depend on all tables.
class NodeTableReader {
 public:
  // `entry` and `context` must outlive the reader. `saved` is the table's part of a trained model's encoding.
  NodeTableReader(NodeSchema& entry, nlohmann::json saved, const ReadContext& context);
  NodeTableReader(const NodeTableReader&) = delete;
  NodeTableReader& operator=(const NodeTableReader&) = delete;

  const Table& table() const { return table_; }
  // Returns all but the features.
  NodeTable read_keys(const IdPredicate& is_known_id, LabelDetection label_detection);
  // Sets nodes.features, and their part of nodes.encoding.
  void read_features(NodeTable& nodes, FitInput input);

 private:
  void choose_labels(LabelDetection detection, std::vector<int> role_columns);
  std::optional<int> find_only_usable_column(const std::vector<int>& role_columns) const;
  void record_roles(NodeTable& nodes, bool detects_labels);

  NodeSchema& entry_;
  nlohmann::json saved_;
  const ReadContext& context_;
  Table table_;
  std::optional<int> id_column_;
  AttributeColumns columns_;
  bool is_label_inferred_ = false;
  std::optional<TableFeatures> features_;
  int64_t row_count_ = 0;
};

// Reads the .content file of a LINQS dataset, whose columns are the id, the features and the class.
NodeTable read_linqs_content(const ByteSource& source, const InputOptions& options);

// Reads a JSON object that maps each id to the indices of its nonzero features. If `dimension` is given,
// indices >= `dimension` are ignored.
NodeTable read_json_features(const ByteSource& source, std::optional<int64_t> dimension);

}  // namespace shardsage::ingest
