// A format-independent table, read as batches of typed columns.
#pragma once

#include <shardsage/io/bytes.h>
#include <shardsage/io/column.h>

#include <set>

namespace shardsage::ingest {

inline constexpr int64_t kMaxColumns = 1 << 16;
// In a table of part files, the bits of a row number above this one hold the index of the part.
inline constexpr int kPartIndexShift = 40;

struct RowBatch {
  std::vector<Column> columns;
  // The 1-based number of each row in its file.
  std::vector<int64_t> row_numbers;
  // Owns the memory that the cells point to.
  std::shared_ptr<void> storage;

  int64_t size() const { return std::ssize(row_numbers); }
};

// Returns a batch with consecutive row numbers and empty columns.
RowBatch make_row_batch(int64_t first_row_number, int64_t row_count, size_t column_count);

// Returns the next batch, or nullopt at the end of the table.
using RowBatchReader = std::function<std::optional<RowBatch>()>;

struct Table {
  std::string name;
  // The column names. Without a header, they are "1", "2" and so on.
  std::vector<std::string> columns;
  bool has_header = false;
  // Describes the detected format for messages, such as "comma-separated, with a header".
  std::string format;
  // Set only for delimited text.
  std::optional<char> delimiter;
  // The first comment line above a text table, without its marker.
  std::string first_comment;
  // The columns that pandas' metadata declares as the index, and as categorical.
  std::set<int> index_columns;
  std::set<int> categorical_columns;
  // The names of the part files, if there are any.
  std::vector<std::string> part_names;
  // Returns a reader at the first row. It may leave columns that are not in `requested_columns` empty.
  std::function<RowBatchReader(const std::vector<int>& requested_columns)> open;
  // The first batch, which is used to infer the roles of the columns.
  RowBatch first_batch;
  bool is_single_batch = false;

  std::vector<int> list_column_indices() const;
  // Formats a location for a message, such as `edges.csv, row 7, column "src"`.
  std::string format_cell_location(int64_t row_number, int column) const;
  std::string format_column_name(int column) const;
};

// Calls `visit` on each batch in order. Another thread prefetches the next batch during the call.
void for_each_batch(const Table& table, const std::vector<int>& requested_columns,
                    const std::function<void(const RowBatch&)>& visit);

}  // namespace shardsage::ingest
