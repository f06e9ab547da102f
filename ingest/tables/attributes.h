// Reads the label, the split and the time of each row. Node, edge and target tables share these roles.
#pragma once

#include <shardsage/ingest/tables/id_table.h>
#include <shardsage/ingest/tables/read_context.h>
#include <shardsage/ingest/tables/split_columns.h>

namespace shardsage::ingest {

struct AttributeColumns {
  std::vector<int> labels;
  SplitColumns split;
  std::optional<int> time;
  std::string date_format;

  std::vector<int> list_columns() const;
  // The roles for a note, such as `, label "y", time "ts"`.
  std::string describe(const Table& table) const;
};

// Resolves TableSchema::label_column, which may be a list or a pattern. If it is empty, a column is chosen by
// name only with `detects_name`.
std::vector<int> choose_label_columns(const Table& table, const std::string& requested, OptionName option,
                                      bool detects_name);

// Sets columns.time and its format, from `entry`, else from the saved encoding, else by detection among the
// columns without a role. `time_key` is the key in `saved` and `encoding`.
void choose_time_column(const Table& table, const TableSchema& entry, const ReadContext& context,
                        const nlohmann::json& saved, const std::string& time_key,
                        std::vector<int> role_columns, AttributeColumns& columns, nlohmann::json& encoding);

// Writes the chosen columns to `entry`.
void record_attribute_columns(const Table& table, const AttributeColumns& columns, TableSchema& entry);

// Each member is empty, or has one row per row of the table.
struct Attributes {
  Labels labels;
  std::vector<Split> splits;
  std::vector<Time> times;
};

class AttributeReader {
 public:
  // `id_column` identifies a row in messages. If `label_kind` is LabelKind::none, the labels are not read.
  AttributeReader(const Table& table, AttributeColumns columns, int id_column,
                  std::optional<LabelKind> label_kind, bool allows_missing_times);

  void add(const RowBatch& rows);
  Attributes finish(const std::vector<std::string>& no_label, const ReadContext& context) &&;

 private:
  Labels parse_labels(const std::vector<std::string>& no_label, std::vector<std::string>& notes) const;

  const Table& table_;
  AttributeColumns columns_;
  int id_column_;
  std::optional<LabelKind> label_kind_;
  bool allows_missing_times_;
  Attributes attributes_;
  // The label cells in row-major order, as indices into `label_values_`. A single column of floats is in
  // `label_numbers_` instead.
  std::vector<InputIndex> label_codes_;
  IdTable label_values_;
  std::vector<double> label_numbers_;
};

// Fails if the labels are classes and there is only one.
void reject_single_class(const Labels& labels, const Table& table, const std::vector<int>& columns);

}  // namespace shardsage::ingest
