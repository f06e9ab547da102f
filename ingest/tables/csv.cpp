#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/csv.h>
#include <shardsage/ingest/tables/open_table.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/csv_parser.h>
#include <shardsage/io/text.h>
#include <shardsage/io/utf.h>

#include <deque>

namespace shardsage::ingest {
namespace {

class CsvReader {
 public:
  CsvReader(const ByteSource& text, const Dialect& dialect, bool keep_all_rows)
      : name_(text.name),
        window_(text),
        dialect_(dialect),
        keep_all_rows_(keep_all_rows),
        row_number_(dialect.first_row_number) {
    window_.extend(dialect.data_offset + 1);
    window_.advance(std::min(dialect.data_offset, window_.view().size()));
  }

  std::optional<RowBatch> next() {
    constexpr size_t kBlockBytes = 1 << 19;
    if (window_.view().size() < kBlockBytes) window_.extend(kBlockBytes);
    if (window_.view().empty()) return std::nullopt;
    CsvBlock block = parse_block();
    while (block.parsed_bytes == 0) {
      const size_t bytes = window_.view().size();
      require(bytes <= kMaxLineBytes,
              "{}, row {} is longer than the limit of {} bytes; check for an unclosed quote", name_,
              row_number_, kMaxLineBytes);
      require(window_.extend(bytes), "{}, row {} opens a quote that is never closed", name_, row_number_);
      block = parse_block();
    }
    check_malformed_rows(block);
    if (!is_utf8(window_.view().substr(0, block.parsed_bytes))) check_utf8(block.rows);
    window_.advance(block.parsed_bytes);
    row_number_ += block.rows.size() + std::ssize(block.malformed_rows);
    if (!keep_all_rows_) remove_ignored_rows(block.rows);
    for (const int column : dialect_.decimal_comma_columns) replace_decimal_commas(block.rows, column);
    return std::move(block.rows);
  }

 private:
  CsvBlock parse_block() const {
    constexpr int kBlockCells = 1 << 19;
    std::string_view text = window_.view();
    // A trailing CR may be the first byte of a CR LF sequence.
    if (text.ends_with('\r')) text.remove_suffix(1);
    return parse_csv(
        text, {dialect_.separator, dialect_.column_count, kBlockCells / dialect_.column_count, row_number_});
  }

  void check_malformed_rows(const CsvBlock& block) const {
    for (const auto& [row_number, cell_count, text] : block.malformed_rows) {
      const bool is_blank = text.find_first_not_of(std::string(" \t\r\n") + dialect_.separator) == text.npos;
      // Blank rows and comments are skipped. A comment that spans several lines is an error: it has an
      // unclosed quote, so the parser merged the following rows into it.
      if (is_blank || (is_comment(text) && text.find('\n') == text.npos)) continue;
      fail("{}, row {} has {} cell{} where the table has {}: {}{}", name_, row_number, cell_count,
           cell_count == 1 ? "" : "s", dialect_.column_count, quote_for_message(text),
           dialect_.header.empty()
               ? "; if the rows are adjacency lists or lists of labels, write one edge per "
                 "row, or join a node's labels with ';'"
               : "");
    }
  }

  void check_utf8(const RowBatch& rows) const {
    for (int64_t row = 0; row < rows.size(); ++row) {
      for (const Column& cells : rows.columns) {
        if (is_utf8(cells[row])) continue;
        fail("{}, row {}: {} is not UTF-8; save the file as UTF-8", name_, rows.row_numbers[row],
             quote_for_message(cells[row]));
      }
    }
  }

  // Whether the row is empty, a comment, or a repeated header, as in concatenated files.
  bool is_ignored_row(const RowBatch& rows, int64_t row) const {
    const std::string_view first_cell = rows.columns[0][row];
    if (first_cell.empty())
      return std::ranges::all_of(rows.columns, [&](const Column& cells) { return cells[row].empty(); });
    if (first_cell.starts_with("# ") || (dialect_.separator == ' ' && first_cell == "#")) return true;
    if (dialect_.has_integer_first_column && is_commented_number(first_cell)) return true;
    return !dialect_.header.empty() && first_cell == dialect_.header[0] && dialect_.column_count > 1 &&
           std::ranges::equal(rows.columns, dialect_.header, {},
                              [&](const Column& cells) { return cells[row]; });
  }

  void remove_ignored_rows(RowBatch& rows) const {
    int64_t kept_count = 0;
    for (int64_t row = 0; row < rows.size(); ++row) {
      if (is_ignored_row(rows, row)) continue;
      if (kept_count != row) {
        for (Column& column : rows.columns) column.cells[kept_count] = column.cells[row];
        rows.row_numbers[kept_count] = rows.row_numbers[row];
      }
      ++kept_count;
    }
    for (Column& column : rows.columns) column.cells.resize(kept_count);
    rows.row_numbers.resize(kept_count);
  }

  void replace_decimal_commas(RowBatch& rows, int column) const {
    const auto storage = std::make_shared<std::pair<std::shared_ptr<void>, std::deque<std::string>>>();
    storage->first = std::exchange(rows.storage, storage);
    for (int64_t row = 0; row < rows.size(); ++row) {
      std::string_view& cell = rows.columns[column].cells[row];
      if (cell.find('.') != cell.npos) {
        fail("{}, row {}: {} is ambiguous in a column with decimal commas; write it without a period", name_,
             rows.row_numbers[row], quote_for_message(cell));
      }
      if (!is_comma_number(cell)) continue;
      std::string& number = storage->second.emplace_back(cell);
      std::ranges::replace(number, ',', '.');
      cell = number;
    }
  }

  std::string name_;
  TextWindow window_;
  Dialect dialect_;
  bool keep_all_rows_;
  int64_t row_number_;
};

std::string describe_dialect(const Dialect& dialect) {
  const std::map<char, std::string_view> separator_names = {
      {'\t', "tab"}, {';', "semicolon"}, {',', "comma"}, {'|', "bar"}, {' ', "space"}};
  const auto name = separator_names.find(dialect.separator);
  std::string text =
      fmt::format("{}-separated, {} header",
                  name == separator_names.end() ? std::string_view(&dialect.separator, 1) : name->second,
                  dialect.header.empty() ? "no" : "with a");
  if (!dialect.decimal_comma_columns.empty()) text += ", decimal commas";
  if (!dialect.title_rows.empty()) {
    text += fmt::format(", after {} title row{} starting with {}", dialect.title_rows.size(),
                        dialect.title_rows.size() == 1 ? "" : "s", quote_for_message(dialect.title_rows[0]));
  }
  return text;
}

}  // namespace

bool is_comment(std::string_view line) {
  line = trim(line);
  if (line.starts_with("```") || (line.starts_with("sep=") && line.size() == 5)) return true;
  return line.starts_with('#') || line.starts_with('%') || line.starts_with("//");
}

bool is_commented_number(std::string_view cell) {
  return (cell.starts_with('#') || cell.starts_with('%')) && parse_integer(cell.substr(1));
}

Table open_csv(const ByteSource& source, const TableOptions& options) {
  ByteSource text = transcode_to_utf8(source);
  const Dialect dialect = detect_dialect(text, options);
  if (dialect.separator == ' ') text = collapse_whitespace(text);
  Table table{.name = source.name,
              .columns = dialect.header,
              .has_header = !dialect.header.empty(),
              .format = describe_dialect(dialect),
              .delimiter = dialect.separator,
              .first_comment = dialect.first_comment};
  for (int column = std::ssize(table.columns); column < dialect.column_count; ++column) {
    table.columns.push_back(std::to_string(column + 1));
  }
  table.open = [=, keep_all_rows = options.keep_all_rows](const std::vector<int>&) {
    return [reader = std::make_shared<CsvReader>(text, dialect, keep_all_rows)] { return reader->next(); };
  };
  return table;
}

}  // namespace shardsage::ingest
