// Encodes a column of categories, lists of categories, or text.
#pragma once

#include <shardsage/ingest/encoders/category_statistics.h>
#include <shardsage/ingest/encoders/encoding.h>
#include <shardsage/ingest/tables/id_table.h>

namespace shardsage::ingest {

// What an encoder may learn from. Each span has one element per row.
struct FitInput {
  // Whether the row precedes the validation period. Empty if all do.
  std::span<const uint8_t> is_included;
  // See compute_fold(). Empty if the rows have no ids.
  std::span<const uint8_t> folds;
  const TrainingLabels* training = nullptr;
};

// Holds a code for each value, and expands the codes to features when they are read.
class CategoryEncoder {
 public:
  void add(const ColumnEncoding& encoding, const Column& column);
  // Chooses the categories from the rows that were added. `origin` names the column in messages.
  void fit(ColumnEncoding& encoding, const FitInput& input, std::string_view origin) const;
  // Maps the codes to features. Returns the number of values that `encoding` does not know.
  int64_t finish(const ColumnEncoding& encoding, std::string_view origin);
  // `out` has encoding.dimension zeros.
  void expand_row(const ColumnEncoding& encoding, int64_t row, int fold, float* out) const;

 private:
  std::span<const int32_t> get_codes(int64_t row) const;

  IdTable values_;
  // For text, the codes are hash buckets.
  std::vector<int32_t> codes_;
  // The range of `codes_` of each row. Unused for a category, which has one code per row.
  std::vector<int64_t> indptr_ = {0};
  // For each code: its feature and its row of `statistics_`, or -1.
  std::vector<int32_t> feature_indices_;
  std::vector<int32_t> statistics_rows_;
  std::vector<float> statistics_;
};

}  // namespace shardsage::ingest
