// Reads input files into a Dataset. docs/data.md lists the supported layouts.
#pragma once

#include <shardsage/base/file.h>
#include <shardsage/store/dataset.h>

#include <optional>

namespace shardsage {

struct InputOptions {
  // A schema, or a directory or file in a known layout.
  Path data;
  bool directed = false;
  // Zero-based index of the split to use, for inputs that provide several splits.
  int split = 0;
  uint64_t split_seed = 0;

  // Individual input files, used instead of `data` or to override the corresponding file in it.
  Path edges;
  Path nodes;
  Path features;

  // Each column is given by name or by one-based number. An empty string selects auto-detection, and "none"
  // selects no column.
  std::string id_column;
  std::string label_column;
  std::string src_column;
  std::string dst_column;
  std::string weight_column;
  std::string split_column;
  std::vector<std::string> feature_columns;

  // Whether the first row of the table is a header: "yes", "no", or empty for auto-detection.
  std::string edges_header;
  std::string nodes_header;
  // Whether row i of a `features` array is the node table's row i ("table") or the node with id i ("id").
  std::string feature_rows;
  // The values in a table's label column that mark a node as unlabeled, in addition to empty cells. Defaults
  // to NA, -1 and similar missing-value markers.
  std::vector<std::string> no_label;
  // Encodes a missing number as the column's mean alone, without a feature that indicates it.
  bool fill_missing = false;

  std::vector<std::string> exclude_columns;
  // Entries of the form column=type, which override the inferred encoder of the node table's columns.
  std::vector<std::string> column_types;
  // The dialect of text tables: one character, "tab" or "space"; and the number of lines before the table.
  std::string delimiter;
  std::optional<int64_t> skip_rows;

  // The node types of the edge table's endpoints, and the column that holds each edge's type.
  std::string src_type;
  std::string dst_type;
  std::string edge_type_column;
  std::string edge_label_column;
  std::vector<std::string> edge_feature_columns;

  // A column of the edge table or the node table.
  std::string time_column;
  // The strptime format of dates that are not in ISO 8601.
  std::string date_format;
  // The times at which the validation and test periods start.
  std::string valid_from;
  std::string test_from;

  // The remaining fields are set by the program and are not serialized to JSON.

  // Overrides the label kind inferred from the values. LabelKind::none skips reading the labels.
  std::optional<LabelKind> label_kind;
  // The Dataset::encoding of a previously read input, so that this input's features are encoded identically.
  nlohmann::json encoding;
  // Keys of the options inherited from a trained model. It is no error if they do not apply to this input.
  std::set<std::string> inherited_options;

  // The non-empty paths among `data`, `edges`, `nodes` and `features`, then those that a schema names. A glob
  // is replaced by its matches.
  std::vector<Path> list_paths() const;
  // The keys of the options whose values differ from those in `baseline`.
  std::vector<std::string> list_changed_options(const InputOptions& baseline) const;
  // Fills `inherited_options` with the non-default options that have the same value in `trained`.
  void inherit_unchanged_options(const InputOptions& trained);
};

// The JSON object uses hyphenated keys, such as "id-column". A missing key leaves its field unchanged.
void to_json(nlohmann::json& json, const InputOptions& options);
void from_json(const nlohmann::json& json, InputOptions& options);

// Whether read_dataset() would treat a new file `name` in the `data` directory as part of the input.
bool would_read_new_file(const Path& directory, const Path& name);

// Throws Error if an option is set that has no effect on the input.
Dataset read_dataset(const InputOptions& options);

// Reads the input, and returns its schema as YAML, with everything that was detected made explicit.
std::string describe_schema(const InputOptions& options);

}  // namespace shardsage
