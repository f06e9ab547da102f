// The values of one column in a batch of rows, in the type that the file gives them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace shardsage::ingest {

using Cells = std::vector<std::string_view>;

// Every column of a delimited text file is `text`. `other` is a type without an encoder, such as a map.
enum class ValueType { text, integer, real, boolean, timestamp, list, other };

struct Column {
  ValueType type = ValueType::text;
  // For `text` and `other`. A null is empty. For the remaining types, the cache of text().
  mutable Cells cells;
  // For `integer`, `boolean` and `timestamp` (a Time). For `list`, the offsets into `items`, one more than
  // there are rows.
  std::vector<int64_t> integers;
  // For `real`. A null is NaN.
  std::vector<double> reals;
  std::shared_ptr<const Column> items;
  // Empty if no row is null.
  std::vector<bool> nulls;
  // Owns the memory that `cells` points to, unless the RowBatch does.
  mutable std::shared_ptr<const void> storage;

  int64_t size() const;
  bool is_null(int64_t row) const { return !nulls.empty() && nulls[row]; }
  bool is_numeric() const {
    return type == ValueType::integer || type == ValueType::real || type == ValueType::boolean;
  }
  // For a numeric column. A null is NaN.
  double get_number(int64_t row) const;

  // The values as text, for ids, categories and messages. The first call formats a typed column, and is not
  // thread-safe.
  const Cells& text() const;
  std::string_view operator[](int64_t row) const {
    return type == ValueType::text ? cells[row] : text()[row];
  }

  // Sets `cells` from format_cell(row, text), which appends the text of a row.
  template <class FormatCell>
  void format_cells(int64_t row_count, const FormatCell& format_cell) const {
    const auto bytes = std::make_shared<std::string>();
    std::vector<size_t> offsets(row_count + 1);
    for (int64_t row = 0; row < row_count; ++row) {
      format_cell(row, *bytes);
      offsets[row + 1] = bytes->size();
    }
    cells.resize(row_count);
    for (int64_t row = 0; row < row_count; ++row)
      cells[row] = std::string_view(*bytes).substr(offsets[row], offsets[row + 1] - offsets[row]);
    storage = bytes;
  }
};

}  // namespace shardsage::ingest
