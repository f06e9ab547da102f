// Writes an output table in batches: as Parquet if the file name ends in .parquet, and otherwise as CSV.
#pragma once

#include <shardsage/base/output_file.h>

#include <memory>
#include <variant>
#include <vector>

namespace shardsage {

enum class ColumnType { text, integer, real };

struct ColumnSpec {
  std::string name;
  ColumnType type = ColumnType::text;
};

// The index of each alternative equals the corresponding ColumnType value.
using ColumnValues = std::variant<std::vector<std::string>, std::vector<int64_t>, std::vector<float>>;

// The format-specific back end of a TableWriter.
class TableSink {
 public:
  virtual ~TableSink() = default;
  virtual void append(const std::vector<ColumnValues>& columns) = 0;
  virtual void close() = 0;
};

// In CSV, text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe. Parquet values
// are written unchanged. NaN is written as a missing value.
class TableWriter {
 public:
  // No output file remains unless `finish` is called.
  TableWriter(const Path& path, std::vector<ColumnSpec> columns, IfExists if_exists);

  // Appends a batch of rows. All `columns` must have the same length.
  void append(const std::vector<ColumnValues>& columns);
  void finish();

 private:
  OutputFile output_;
  std::vector<ColumnSpec> columns_;
  std::unique_ptr<TableSink> sink_;
};

}  // namespace shardsage
