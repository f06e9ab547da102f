#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/csv.h>
#include <shardsage/ingest/tables/open_table.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/csv_parser.h>
#include <shardsage/io/text.h>
#include <shardsage/io/utf.h>

namespace shardsage::ingest {
namespace {

constexpr size_t kMaxSampleRecords = 200;
constexpr size_t kMaxTitleRows = 30;

struct CsvRecord {
  std::vector<std::string> cells;
  // The byte range [begin, end) of the record in the text, and its 1-based row number.
  size_t begin = 0;
  size_t end = 0;
  int64_t row_number = 0;

  size_t count_nonempty_cells() const { return cells.size() - std::ranges::count(cells, ""); }
};

// A prefix of the text, parsed with one candidate separator.
struct CsvSample {
  char separator = ',';
  std::string text;
  // Excludes empty rows and unambiguous comments.
  std::vector<CsvRecord> records;
  std::string first_comment;
  // The last comment above the records, which may name the columns.
  std::string comment;
  // The most frequent cell count, and the number of records that have it.
  size_t column_count = 1;
  int64_t matching_record_count = 0;

  std::string_view get_first_line(const CsvRecord& record) const {
    const std::string_view line = std::string_view(text).substr(record.begin, record.end - record.begin);
    return line.substr(0, line.find_first_of("\r\n"));
  }
};

std::string read_sample_text(const ByteSource& text) {
  TextWindow window(text);
  window.extend(1 << 18);
  const auto has_too_few_lines = [&] {
    return std::ranges::count_if(window.view(), [](char c) { return c == '\n' || c == '\r'; }) < 8;
  };
  while (has_too_few_lines() && window.view().size() <= 2 * kMaxLineBytes &&
         window.extend(window.view().size())) {
  }
  return std::string(window.view());
}

CsvRecord parse_first_record(std::string_view text, char separator) {
  const CsvBlock block = parse_csv(text, {.separator = separator});
  CsvRecord record{.end = block.parsed_bytes};
  if (block.rows.size() == 0) return record;
  for (const Column& cells : block.rows.columns) record.cells.emplace_back(trim(cells[0]));
  return record;
}

// Whether `line` is certainly a comment, and not a row that starts with an id such as #tag.
bool is_unambiguous_comment(std::string_view line) {
  line = trim(line);
  return is_comment(line) && (line.size() == 1 || std::string_view(" \t#%`-=").find(line[1]) != line.npos ||
                              line.starts_with("sep=") || line.starts_with("// "));
}

CsvSample parse_sample(std::string prefix, char separator, size_t skipped_line_count) {
  CsvSample sample{.separator = separator, .text = std::move(prefix)};
  const std::string_view text = sample.text;
  std::map<size_t, int64_t> cell_count_histogram;
  for (size_t offset = 0, row_number = 1; offset < text.size() && sample.records.size() < kMaxSampleRecords;
       ++row_number) {
    const size_t line_end = text.find_first_of("\r\n", offset);
    if (line_end == text.npos) break;
    const std::string_view line = trim(text.substr(offset, line_end - offset));
    const bool is_skipped = line.empty() || row_number <= skipped_line_count;
    if (is_skipped || is_unambiguous_comment(line)) {
      if (sample.records.empty() && !is_skipped) sample.comment = trim(line.substr(1));
      if (sample.first_comment.empty()) sample.first_comment = sample.comment;
      offset = line_end + (text.substr(line_end).starts_with("\r\n") ? 2 : 1);
      continue;
    }
    CsvRecord record = parse_first_record(text.substr(offset), separator);
    if (record.cells.empty()) break;
    record.begin = offset;
    offset = record.end += offset;
    record.row_number = row_number;
    if (record.count_nonempty_cells() == 0) continue;
    // Ties are resolved in favor of later rows, because title rows precede the data.
    if (++cell_count_histogram[record.cells.size()] >= sample.matching_record_count) {
      sample.column_count = record.cells.size();
      sample.matching_record_count = cell_count_histogram[sample.column_count];
    }
    sample.records.push_back(std::move(record));
  }
  return sample;
}

// Parses a prefix of `text` with each candidate separator, and returns the sample in which the most rows have
// the same cell count.
CsvSample select_best_sample(const ByteSource& text, const TableOptions& options) {
  const std::string prefix = read_sample_text(text);
  require(std::string_view(prefix).substr(0, 4096).find(std::string_view("\0\0", 2)) == std::string::npos &&
              std::ranges::count(prefix.substr(0, 64), '\0') < 4,
          "{} is not a text table, a Parquet file or a .npy array", text.name);
  std::optional<CsvSample> best;
  double best_score = -1;
  for (const char separator : options.separators) {
    const bool has_separator =
        prefix.find(separator) != prefix.npos || (separator == ' ' && prefix.find('\t') != prefix.npos);
    if (best && !has_separator) continue;
    CsvSample sample = parse_sample(separator == ' ' ? read_sample_text(collapse_whitespace(text)) : prefix,
                                    separator, options.skip_rows.value_or(0));
    // Spaces also occur inside cells and titles, so the space separator has a lower weight, except in
    // NetworkX edge lists, whose rows have the form `a b {...}`.
    const bool is_networkx = sample.column_count > 2 && sample.records.back().cells.size() > 2 &&
                             sample.records.back().cells[2].starts_with('{');
    const double weight = separator != ' '                                                ? 1
                          : is_networkx && !sample.records.back().cells[1].ends_with(',') ? 2
                                                                                          : 0.6;
    const double score = sample.column_count < 2 ? 0 : weight * sample.matching_record_count;
    if (score > best_score) {
      best = std::move(sample);
      best_score = score;
    }
  }
  return std::move(*best);
}

std::string_view strip_comment_marker(std::string_view cell) {
  return cell.size() > 1 && (cell[0] == '#' || cell[0] == '%') ? trim(cell.substr(1)) : cell;
}

int64_t count_known_names(const CsvRecord& record, const TableOptions& options) {
  return std::ranges::count_if(record.cells, [&](std::string_view cell) {
    const std::string name = normalize_name(strip_comment_marker(cell));
    const auto is_same_name = [&](const std::string& other) { return normalize_name(other) == name; };
    return !parse_number(cell) && !name.empty() &&
           (is_known_name(name) || std::ranges::any_of(options.names, is_same_name));
  });
}

bool has_digit(std::string_view cell) { return std::ranges::any_of(cell, is_digit); }

std::string remove_digits(std::string cell) {
  std::erase_if(cell, is_digit);
  return cell;
}

// Whether `cell` also occurs as a complete cell in a row after `record`.
bool occurs_in_later_row(const CsvSample& sample, const CsvRecord& record, const std::string& cell) {
  const std::string delimiters = std::string("\r\n\" ") + sample.separator;
  const std::string& text = sample.text;
  for (size_t offset = text.find(cell, record.end); offset != text.npos;
       offset = text.find(cell, offset + cell.size())) {
    if (delimiters.find(text[offset - 1]) != text.npos &&
        delimiters.find(text[offset + cell.size()]) != text.npos)
      return true;
  }
  return false;
}

// Evidence for and against a row being the header, from comparing its cells with the rows below it.
struct HeaderEvidence {
  // For: a text cell is above a mostly numeric column.
  bool has_text_above_numbers = false;
  // For: a cell without digits is above cells that all contain digits, such as codes and dates.
  bool has_text_above_codes = false;
  // Against: a cell is a number, or contains digits as all cells below it do.
  bool resembles_data = false;
  // Against: a cell occurs again in a later row, or differs only in its digits from a cell below it.
  bool has_recurring_value = false;
};

HeaderEvidence collect_header_evidence(const CsvSample& sample, size_t index) {
  constexpr size_t kMaxSearchedColumns = 8;
  const CsvRecord& record = sample.records[index];
  HeaderEvidence evidence;
  const bool is_repeated_row =
      std::any_of(sample.records.begin() + index + 1, sample.records.end(),
                  [&](const CsvRecord& other) { return other.cells == record.cells; });
  for (size_t column = 0; column < sample.column_count; ++column) {
    const std::string& cell = record.cells[column];
    Cells cells_below;
    for (const CsvRecord& other : std::span(sample.records).subspan(index + 1)) {
      if (other.cells.size() != sample.column_count || other.cells == record.cells) continue;
      if (!is_missing(other.cells[column])) cells_below.push_back(other.cells[column]);
    }
    const auto number_count = std::ranges::count_if(
        cells_below, [](auto text) { return parse_number(text) || is_comma_number(text); });
    const bool is_numeric_column = 2 * number_count > std::ssize(cells_below);
    if (parse_number(cell) || is_comma_number(cell)) {
      evidence.resembles_data = true;
    } else if (is_missing(cell)) {
      // pandas leaves the name of its index empty.
      evidence.has_text_above_numbers |= cell.empty() && column == 0 && is_numeric_column;
    } else {
      const auto differs_only_in_digits = [&](std::string_view other) {
        return remove_digits(std::string(other)) == remove_digits(cell);
      };
      const bool is_code_column = !cells_below.empty() && std::ranges::all_of(cells_below, has_digit);
      evidence.has_text_above_numbers |= is_numeric_column;
      evidence.has_text_above_codes |= is_code_column && !has_digit(cell);
      evidence.resembles_data |= is_code_column && has_digit(cell);
      evidence.has_recurring_value |=
          std::ranges::any_of(cells_below, differs_only_in_digits) ||
          (column < kMaxSearchedColumns && !is_repeated_row && occurs_in_later_row(sample, record, cell));
    }
  }
  return evidence;
}

// Returns the index of the record with the most known column names, if one near the top qualifies as a
// header.
std::optional<size_t> find_header_by_names(const CsvSample& sample, const TableOptions& options) {
  std::optional<size_t> best;
  int64_t max_known_count = 0;
  for (size_t i = 0; i < std::min(options.skip_rows ? 1 : kMaxTitleRows, sample.records.size()); ++i) {
    const CsvRecord& record = sample.records[i];
    if (record.cells.size() != sample.column_count) continue;
    // The header cannot follow a row that is entirely numeric.
    if (std::ranges::all_of(record.cells, [](auto& cell) { return parse_number(cell).has_value(); })) break;
    const int64_t known_count = count_known_names(record, options);
    if (known_count <= max_known_count) continue;
    const HeaderEvidence evidence = collect_header_evidence(sample, i);
    const bool has_header_types =
        evidence.has_text_above_numbers || (evidence.has_text_above_codes && !evidence.has_recurring_value);
    const bool is_first =
        std::none_of(sample.records.begin(), sample.records.begin() + i, [&](const CsvRecord& above) {
          return above.count_nonempty_cells() >= record.count_nonempty_cells();
        });
    if ((has_header_types && (is_first || !evidence.resembles_data)) ||
        (!evidence.has_recurring_value && (is_first || known_count >= 2))) {
      best = i;
      max_known_count = known_count;
    }
  }
  return best;
}

// Whether the record is a title: text that does not fill the table's columns. A row that starts with a number
// is data, and is reported later if its cell count is wrong.
bool is_title(const CsvSample& sample, size_t index) {
  const CsvRecord& record = sample.records[index];
  // word2vec's text format starts with the row count and the dimension.
  if (index == 0 && record.cells.size() == 2 && sample.column_count > 3 && parse_integer(record.cells[0]) &&
      parse_integer(record.cells[1]) == static_cast<int64_t>(sample.column_count) - 1)
    return true;
  if (index + 1 == sample.records.size() || parse_number(record.cells[0])) return false;
  if (record.cells.size() != sample.column_count) return true;
  if (record.count_nonempty_cells() == 1 && !record.cells[0].empty() &&
      sample.records[index + 1].count_nonempty_cells() > 1 &&
      sample.records.back().count_nonempty_cells() > 1)
    return true;
  // A text row above numeric columns is also a title if the next row looks like a header too.
  return sample.records[index + 1].cells.size() == sample.column_count && index + 2 < sample.records.size() &&
         collect_header_evidence(sample, index).has_text_above_numbers &&
         collect_header_evidence(sample, index + 1).has_text_above_numbers &&
         !collect_header_evidence(sample, index + 1).resembles_data;
}

// Whether `record` has numbers other than pandas's default column names 0, 1, 2 and so on. If so, a text cell
// in it may be a typo in a data row, and not a column name.
bool has_data_numbers(const CsvRecord& record) {
  int64_t count = 0;
  for (const std::string& cell : record.cells) {
    if (parse_number(cell) && parse_integer(cell) != count++) return true;
  }
  return count == 1;
}

// Whether the first two cells are one word with consecutive suffixes, such as protein1 and protein2, R's V1
// and V2, or Spark's _c0 and _c1. Any other short word could also start a code, so the rows below must have
// no codes.
bool has_numbered_names(const CsvRecord& record, const HeaderEvidence& evidence) {
  constexpr size_t kMinWordLength = 4;
  const std::string word = remove_digits(record.cells[0]);
  const auto starts_at = [&](int first) {
    return record.cells[0] == word + std::to_string(first) &&
           record.cells[1] == word + std::to_string(first + 1);
  };
  const bool is_name = word.size() >= kMinWordLength || word == "V" || word == "X" || word == "_c" ||
                       (!word.empty() && (!evidence.resembles_data || evidence.has_text_above_numbers));
  return record.cells.size() > 1 && is_name && !evidence.has_recurring_value &&
         (starts_at(0) || starts_at(1));
}

// Whether the record is 0, 1, 2 and so on, as pandas names the columns of a matrix, and cannot be data: it is
// too long for a coincidence, or the first column below it holds no integer.
bool has_pandas_default_names(const CsvSample& sample, size_t index) {
  constexpr size_t kMinUnambiguousCount = 4;
  const std::vector<std::string>& cells = sample.records[index].cells;
  for (size_t column = 0; column < cells.size(); ++column) {
    if (cells[column] != std::to_string(column)) return false;
  }
  const auto below = std::span(sample.records).subspan(index + 1);
  return sample.separator != ' ' && !below.empty() &&
         (cells.size() >= kMinUnambiguousCount || std::ranges::none_of(below, [](auto& record) {
            return parse_integer(record.cells[0]).has_value();
          }));
}

bool is_header(const CsvSample& sample, size_t index, const std::string& file_name,
               const TableOptions& options) {
  const HeaderEvidence evidence = collect_header_evidence(sample, index);
  if (index + 1 < sample.records.size() && has_numbered_names(sample.records[index], evidence)) return true;
  if (has_pandas_default_names(sample, index)) return true;
  if (evidence.has_recurring_value || (evidence.resembles_data && !evidence.has_text_above_numbers))
    return false;
  if ((evidence.has_text_above_numbers || evidence.has_text_above_codes) &&
      !has_data_numbers(sample.records[index]))
    return true;
  require(options.header_option.empty(), "{}, row {}: {} could be the header or data; set {} to yes or no",
          file_name, sample.records[index].row_number,
          quote_for_message(sample.get_first_line(sample.records[index])), options.header_option);
  return false;
}

// Returns the column names that precede record `first_index`, if any: in the last comment, as SNAP and
// numpy.savetxt write them, or in a row with one cell fewer than the data, as R writes them.
std::vector<std::string> find_preceding_header(const CsvSample& sample, size_t first_index,
                                               const TableOptions& options) {
  CsvRecord names = first_index > 0 ? sample.records[first_index - 1]
                                    : parse_first_record(sample.comment + "\n", sample.separator);
  if (first_index > 0 && names.cells.size() + 1 == sample.column_count && names.cells.size() > 1) {
    const bool trailing_separator = sample.records[first_index].cells.back().empty();
    names.cells.emplace(trailing_separator ? names.cells.end() : names.cells.begin());
  }
  const bool has_known_names = names.cells.size() == sample.column_count &&
                               count_known_names(names, options) >= (first_index > 0 ? 1 : 2);
  return has_known_names ? names.cells : std::vector<std::string>();
}

// In a semicolon-separated table, a comma in a number is the decimal separator, unless every comma in the
// column could be a thousands separator.
std::vector<int> find_decimal_comma_columns(const CsvSample& sample, size_t first_index) {
  std::vector<int> columns;
  for (size_t column = 0; column < sample.column_count && sample.separator == ';'; ++column) {
    bool has_decimal_comma = false;
    bool is_all_numeric = true;
    for (const CsvRecord& record : std::span(sample.records).subspan(first_index)) {
      if (record.cells.size() != sample.column_count) continue;
      const std::string& cell = record.cells[column];
      has_decimal_comma |= is_comma_number(cell) && !is_grouped_number(cell);
      is_all_numeric &=
          is_comma_number(cell) || is_grouped_number(cell) || parse_number(cell) || is_missing(cell);
    }
    if (has_decimal_comma && is_all_numeric) columns.push_back(column);
  }
  return columns;
}

// Whether most cells of the first column are integers, and all the others are commented-out integers.
bool has_integer_first_column(std::span<const CsvRecord> records) {
  const auto count_rows = [&](const auto& predicate) {
    return std::ranges::count_if(
        records, [&](const CsvRecord& record) { return static_cast<bool>(predicate(record.cells[0])); });
  };
  const int64_t integer_count = count_rows(parse_integer);
  return 2 * integer_count > std::ssize(records) &&
         integer_count + count_rows(is_commented_number) == std::ssize(records);
}

}  // namespace

Dialect detect_dialect(const ByteSource& text, const TableOptions& options) {
  const CsvSample sample = select_best_sample(text, options);
  require(sample.column_count <= kMaxColumns, "{} has {} columns; the limit is {}", text.name,
          sample.column_count, kMaxColumns);
  Dialect dialect{.separator = sample.separator, .column_count = static_cast<int>(sample.column_count)};
  require(!sample.records.empty() || options.skip_rows.value_or(0) == 0, "{} has no rows after {}", text.name,
          "skip-rows"_option.with_value(std::to_string(options.skip_rows.value_or(0))));
  if (options.keep_all_rows || sample.records.empty()) return dialect;
  dialect.first_comment = sample.first_comment;

  const std::optional<size_t> header_index =
      options.header == false ? std::nullopt : find_header_by_names(sample, options);
  size_t first_index = header_index.value_or(0);
  while (!header_index && !options.skip_rows && first_index < kMaxTitleRows && is_title(sample, first_index))
    ++first_index;
  for (size_t i = 0; i < first_index; ++i)
    dialect.title_rows.emplace_back(sample.get_first_line(sample.records[i]));

  const CsvRecord& record = sample.records[first_index];
  dialect.data_offset = record.begin;
  dialect.first_row_number = record.row_number;
  if (record.cells.size() != sample.column_count) return dialect;
  if (!header_index && options.header != false)
    dialect.header = find_preceding_header(sample, first_index, options);
  if (!dialect.header.empty()) {
    if (first_index > 0) dialect.title_rows.pop_back();
  } else if (header_index ||
             (options.header ? *options.header : is_header(sample, first_index, text.name, options))) {
    dialect.header = record.cells;
    dialect.header[0] = strip_comment_marker(record.cells[0]);
    dialect.data_offset = record.end;
    ++dialect.first_row_number;
    ++first_index;
  }
  for (const std::string& name : dialect.header) {
    require(is_utf8(name), "{}: the column name {} is not UTF-8; save the file as UTF-8", text.name,
            quote_for_message(name));
  }
  dialect.has_integer_first_column = has_integer_first_column(std::span(sample.records).subspan(first_index));
  dialect.decimal_comma_columns = find_decimal_comma_columns(sample, first_index);
  return dialect;
}

}  // namespace shardsage::ingest
