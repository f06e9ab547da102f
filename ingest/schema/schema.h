// The explicit description of a graph's files: the role of each column, and the node and edge types.
// docs/schema.md specifies the keys. An empty string asks for detection, which replaces it with the result.
#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/ingest/tables/part_files.h>

namespace shardsage::ingest {

// Pairs of a key and a value, in the order in which they were written.
using OrderedMap = std::vector<std::pair<std::string, std::string>>;

// The keys that node, edge and target tables share. Columns are named as in InputOptions.
struct TableSchema {
  // The node type, or the edge type.
  std::string name;
  // A file, a directory of part files, or a glob.
  Path file;
  std::string header;
  std::string delimiter;
  std::string skip_rows;
  std::string label_column;
  std::vector<std::string> no_label;
  std::string split_column;
  std::string time_column;
  std::string date_format;
  std::vector<std::string> feature_columns;
  std::vector<std::string> exclude_columns;
  OrderedMap column_types;
  // Files that list the training, validation and test nodes or edges.
  std::array<Path, 3> split_files;
};

struct NodeSchema : TableSchema {
  std::string id_column;
  Path features;
  Path labels;
  std::string feature_rows;
  // From a column to the node type that it refers to.
  OrderedMap foreign_keys;
  std::string time_from;
};

struct EdgeSchema : TableSchema {
  // The source, then the destination.
  std::array<std::string, 2> endpoint_types;
  std::array<std::string, 2> endpoint_columns;
  std::string weight_column;
  std::string type_column;
  // Files of node pairs: the negative samples of the validation split and of the test split.
  std::array<Path, 2> negative_files;
};

struct TargetSchema : TableSchema {
  std::string node_type;
  std::string id_column;
};

struct Schema {
  // The options that apply to the whole graph. If it has no tables, `options.data` is in a layout of arrays.
  InputOptions options;
  // A node type without a name gets that of the endpoints that its ids match.
  std::vector<NodeSchema> nodes;
  std::vector<EdgeSchema> edges;
  std::optional<TargetSchema> targets;
  // Resolves the paths that lead into an archive.
  std::optional<InputDirectory> archive;

  bool has_tables() const { return !nodes.empty() || !edges.empty(); }
  std::vector<PartFile> list_parts(const Path& file) const;
  // The file, or the first part.
  ByteSource open_file(const Path& file) const;
  // `header_option` is the option that settles an ambiguous header. Records the detected dialect in `table`.
  Table open_table(TableSchema& table, OptionName header_option, std::vector<std::string> column_names) const;
  // Every path that the tables name.
  std::vector<Path> list_files() const;
};

// Copies the options that describe a table from `schema.options` to its one node table or edge table.
void apply_table_options(Schema& schema);

// Calls visit(key, field) for each key of a table's entry.
template <class Entry, class Visit>
void for_each_key(Entry& entry, const Visit& visit) {
  constexpr bool kIsNode = std::is_same_v<std::remove_const_t<Entry>, NodeSchema>;
  constexpr bool kIsEdge = std::is_same_v<std::remove_const_t<Entry>, EdgeSchema>;
  visit("file", entry.file);
  visit("header", entry.header);
  visit("delimiter", entry.delimiter);
  visit("skip-rows", entry.skip_rows);
  if constexpr (kIsEdge) {
    visit("src-type", entry.endpoint_types[0]);
    visit("dst-type", entry.endpoint_types[1]);
    visit("src-column", entry.endpoint_columns[0]);
    visit("dst-column", entry.endpoint_columns[1]);
    visit("type-column", entry.type_column);
    visit("weight-column", entry.weight_column);
    visit("valid-negatives", entry.negative_files[0]);
    visit("test-negatives", entry.negative_files[1]);
  } else {
    if constexpr (!kIsNode) visit("node-type", entry.node_type);
    visit("id-column", entry.id_column);
  }
  visit("label-column", entry.label_column);
  visit("no-label", entry.no_label);
  visit("split-column", entry.split_column);
  visit("time-column", entry.time_column);
  visit("date-format", entry.date_format);
  if constexpr (kIsNode) {
    visit("time-from", entry.time_from);
    visit("foreign-keys", entry.foreign_keys);
    visit("features", entry.features);
    visit("feature-rows", entry.feature_rows);
    visit("labels", entry.labels);
  }
  if constexpr (kIsNode || kIsEdge) {
    visit("train", entry.split_files[0]);
    visit("valid", entry.split_files[1]);
    visit("test", entry.split_files[2]);
    visit("feature-columns", entry.feature_columns);
    visit("exclude-columns", entry.exclude_columns);
    visit("column-types", entry.column_types);
  }
}

}  // namespace shardsage::ingest
