#include <arrow/csv/parser.h>
#include <shardsage/io/arrow/status.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/csv_parser.h>

namespace shardsage::ingest {
namespace {

// In `a, "b"`, Arrow keeps the quotes around b because the opening quote does not directly follow the
// separator.
std::string_view trim_and_unquote(std::string_view cell) {
  const std::string_view trimmed = trim(cell);
  const bool quoted = trimmed.size() >= 2 && trimmed.front() == '"' && trimmed.back() == '"';
  return quoted ? trimmed.substr(1, trimmed.size() - 2) : trimmed;
}

}  // namespace

CsvBlock parse_csv(std::string_view text, const CsvParseOptions& options) {
  CsvBlock block;
  arrow::csv::ParseOptions arrow_options;
  arrow_options.delimiter = options.separator;
  arrow_options.ignore_empty_lines = false;
  arrow_options.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
    block.malformed_rows.push_back({row.number, row.actual_columns, row.text});
    return arrow::csv::InvalidRowResult::Skip;
  };
  const auto parser = std::make_shared<arrow::csv::BlockParser>(arrow_options, options.column_count,
                                                                options.first_row_number, options.max_rows);
  uint32_t parsed_bytes = 0;
  const arrow::Status status = parser->Parse(text, &parsed_bytes);
  // Arrow cannot infer the column count if the first row is incomplete.
  if (options.column_count < 0 && status.IsInvalid()) return block;
  check_status(status, "parse a table");
  block.parsed_bytes = parsed_bytes;
  block.rows = {.columns = std::vector<Column>(std::max(0, parser->num_cols())), .storage = parser};
  for (int column = 0; column < parser->num_cols(); ++column) {
    Cells& cells = block.rows.columns[column].cells;
    cells.reserve(parser->num_rows());
    const auto add_cell = [&](const uint8_t* data, uint32_t size, bool quoted) {
      const std::string_view cell(reinterpret_cast<const char*>(data), size);
      const bool is_already_trimmed = size > 0 && cell.front() > '"' && cell.back() > ' ';
      cells.push_back(is_already_trimmed || quoted ? cell : trim_and_unquote(cell));
      return arrow::Status::OK();
    };
    check_status(parser->VisitColumn(column, add_cell), "parse a table");
  }
  auto malformed_row = block.malformed_rows.begin();
  block.rows.row_numbers.reserve(parser->num_rows());
  for (int64_t row_number = options.first_row_number; block.rows.size() < parser->num_rows(); ++row_number) {
    if (malformed_row != block.malformed_rows.end() && malformed_row->row_number == row_number) {
      ++malformed_row;
    } else {
      block.rows.row_numbers.push_back(row_number);
    }
  }
  return block;
}

}  // namespace shardsage::ingest
