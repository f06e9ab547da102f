// The columns that assign rows to splits: one column of split names, or one boolean mask column per split.
#pragma once

#include <shardsage/io/table.h>
#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

class SplitColumns {
 public:
  SplitColumns() = default;
  // `split_index` selects among several columns of split names.
  SplitColumns(const Table& table, std::string_view requested, int split_index);

  const std::vector<int>& columns() const { return columns_; }
  bool are_masks() const { return !mask_splits_.empty(); }
  // `id_column` identifies the row in error messages.
  Split read(const Table& table, const RowBatch& rows, int64_t row, int id_column) const;

 private:
  std::vector<int> columns_;
  // The split that each mask column selects. Empty for a column of split names.
  std::vector<Split> mask_splits_;
};

// Whether the distinct values of a column name splits, even if some have an unknown spelling.
bool look_like_splits(const Cells& distinct_values);

}  // namespace shardsage::ingest
