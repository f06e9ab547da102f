// Reads delimited text tables. Arrow parses the rows; this code detects the dialect that configures the
// parser.
#pragma once

#include <shardsage/ingest/tables/open_table.h>
#include <shardsage/io/table.h>

namespace shardsage::ingest {

struct Dialect {
  char separator = ',';
  int column_count = 1;
  // The column names. Empty if the table has no header.
  std::vector<std::string> header;
  // The byte offset and the 1-based row number of the first data row.
  size_t data_offset = 0;
  int64_t first_row_number = 1;
  // The rows above the table that are neither empty nor comments.
  std::vector<std::string> title_rows;
  // See Table::first_comment.
  std::string first_comment;
  // The columns that use a comma as the decimal separator, as in 12,5.
  std::vector<int> decimal_comma_columns;
  // Whether the first column holds integers. If so, a row that starts with #5 is commented out, and #5 is not
  // an id.
  bool has_integer_first_column = false;
};

// Detects the dialect from a prefix of `text`. If the separator is a space, Dialect::data_offset is an offset
// in collapse_whitespace(text).
Dialect detect_dialect(const ByteSource& text, const TableOptions& options);

// Whether `line` starts with a comment marker. Such a line may still be data if it has the expected number of
// cells, as #tag,b may.
bool is_comment(std::string_view line);

// Whether `cell` is a comment marker followed by an integer, such as #5 or %5.
bool is_commented_number(std::string_view cell);

Table open_csv(const ByteSource& source, const TableOptions& options);

}  // namespace shardsage::ingest
