// Selects the feature columns of a table, and encodes them in two passes. The first profiles each column to
// choose its encoder, and is skipped if the encoders are those of a trained model.
#pragma once

#include <shardsage/ingest/encoders/category_encoder.h>
#include <shardsage/ingest/encoders/profile.h>
#include <shardsage/ingest/tables/read_context.h>

namespace shardsage::ingest {

struct FeatureSelection {
  // The columns that have another role, and the labels among them.
  std::vector<int> role_columns;
  std::vector<int> label_columns;
  // If not empty, why no column is a feature unless the user names it.
  std::string default_exclusion;
  // Whether the split is settled, so that another column that looks like one is merely excluded.
  bool has_split_choice = false;
  OptionName option = "feature-columns"_option;
  // The serialized encodings of a trained model, or null.
  nlohmann::json saved_columns;
};

// Returns why a column of this name is not a feature by default, or "" if it may be one.
std::string_view find_name_exclusion(const Table& table, int column, const std::vector<int>& label_columns);

class TableFeatures {
 public:
  // `table`, `entry` and `context` must outlive this object.
  TableFeatures(const Table& table, TableSchema& entry, FeatureSelection selection,
                const ReadContext& context);

  const std::vector<int>& columns() const { return columns_; }
  // The first pass, for a caller that reads the table anyway and includes every row. Otherwise encode() runs
  // it.
  void add_to_profiles(const RowBatch& rows, std::span<const uint8_t> is_included = {});
  // Records the chosen encoders in the schema's entry, and sets `serialized` to them.
  Features encode(const FitInput& input, nlohmann::json& serialized);

 private:
  void select_columns();
  std::vector<ColumnEncoding> fit_encodings();

  const Table& table_;
  TableSchema& entry_;
  FeatureSelection selection_;
  const ReadContext& context_;
  std::vector<int> columns_;
  std::map<int, EncoderKind> requested_encoders_;
  std::map<std::string, std::vector<int>> excluded_columns_;
  // Parallel to `columns_`.
  std::vector<ColumnProfile> profiles_;
  bool is_profiled_ = false;
};

}  // namespace shardsage::ingest
