// Encodes the columns of a table as features, batch by batch.
#pragma once

#include <shardsage/ingest/encoders/category_encoder.h>
#include <shardsage/io/table.h>

namespace shardsage::ingest {

class FeatureEncoder {
 public:
  // encodings[i] applies to the table's column columns[i].
  FeatureEncoder(const Table& table, std::vector<int> columns, std::vector<ColumnEncoding> encodings);

  void add(const RowBatch& rows);
  // Completes encodings from fit_encoding() with their categories.
  void fit_categories(const FitInput& input);
  const std::vector<ColumnEncoding>& encodings() const { return rows_->encodings; }
  // `folds` is FitInput::folds.
  Features finish(std::vector<uint8_t> folds, std::vector<std::string>& notes);

 private:
  struct EncodedRows {
    std::vector<ColumnEncoding> encodings;
    // Null for a column of numbers, timestamps or vectors, whose features are in `spool`.
    std::vector<std::unique_ptr<CategoryEncoder>> category_encoders;
    // The offset of each column in a row of `spool`, followed by the length of the row.
    std::vector<int64_t> offsets = {0};
    Spool spool;
    std::vector<uint8_t> folds;

    void read(int64_t first_row, int64_t dimension, std::span<float> out) const;
  };

  void encode_rows(size_t index, const RowBatch& rows, int64_t begin, int64_t end, float* out);
  std::string format_origin(size_t index) const;

  const Table& table_;
  std::vector<int> columns_;
  std::vector<int64_t> missing_counts_;
  std::shared_ptr<EncodedRows> rows_ = std::make_shared<EncodedRows>();
};

}  // namespace shardsage::ingest
