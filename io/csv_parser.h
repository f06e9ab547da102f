#pragma once

#include <shardsage/io/table.h>

namespace shardsage::ingest {

struct CsvParseOptions {
  char separator = ',';
  // If negative, it is inferred from the first row.
  int column_count = -1;
  int max_rows = 1;
  int64_t first_row_number = 1;
};

struct CsvBlock {
  // The rows that have the expected number of cells. Unquoted cells are trimmed.
  RowBatch rows;

  struct MalformedRow {
    int64_t row_number;
    int column_count;
    std::string_view text;
  };
  std::vector<MalformedRow> malformed_rows;
  // The length of the prefix of the text that consists of complete rows.
  size_t parsed_bytes = 0;
};

CsvBlock parse_csv(std::string_view text, const CsvParseOptions& options);

}  // namespace shardsage::ingest
