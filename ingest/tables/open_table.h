#pragma once

#include <shardsage/io/table.h>

namespace shardsage::ingest {

struct TableOptions {
  // Whether the table has a header row. Detected from the table if not set.
  std::optional<bool> header;
  // The formatted name of the option that sets `header`, for the error about an ambiguous first row. If it is
  // empty, such a row is treated as data.
  std::string header_option;
  // Column names from the user's options. A row that contains them is likely to be the header.
  std::vector<std::string> names;
  // The candidate separators, in order of priority. A space matches any sequence of spaces and tabs.
  std::string separators = "\t;,| ";
  // For tables whose rows are identified by position: no row is skipped as a title, and empty rows are kept.
  bool keep_all_rows = false;
  // The number of lines above the table. If it is set, no other line is skipped as a title.
  std::optional<int64_t> skip_rows;
};

// Sets Table::first_batch and Table::is_single_batch.
void read_first_batch(Table& table);

// Opens delimited text, Parquet or .npy, optionally compressed. The format is detected from the content.
Table open_table(const ByteSource& source, const TableOptions& options);

}  // namespace shardsage::ingest
