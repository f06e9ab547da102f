#include <shardsage/base/error.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/parquet.h>
#include <shardsage/io/table_writer.h>

#include <algorithm>
#include <cmath>

namespace shardsage {
namespace {

// Whether a spreadsheet would evaluate `text` as a formula. Numbers such as -5 and user handles such as @ada
// cannot call a function, so they need no escaping.
bool is_formula(std::string_view text) {
  // Text that already looks escaped is escaped again, so that distinct ids remain distinct in the output.
  text.remove_prefix(std::min(text.find_first_not_of("' \t\r\n"), text.size()));
  if (text.empty() || std::string_view("=+-@").find(text[0]) == std::string_view::npos) return false;
  const auto is_word_character = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (text[0] == '@') return !std::ranges::all_of(text.substr(1), is_word_character);
  return text[0] == '=' || (text.size() > 1 && !ingest::parse_number(text));
}

void append_cell(const std::string& text, std::string& out) {
  constexpr size_t kMaxExactDigits = 15;
  const bool needs_escape = is_formula(text);
  const bool is_lossy_as_number =
      ingest::parse_number(text) && (text.size() > kMaxExactDigits || (text[0] == '0' && text.size() > 1));
  if (!needs_escape && !is_lossy_as_number && !text.empty() &&
      text.find_first_of("\",;\t\r\n") == std::string::npos && ingest::trim(text) == text) {
    out += text;
    return;
  }
  out += needs_escape ? "\"'" : "\"";
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

template <class Number>
void append_cell(Number number, std::string& out) {
  if (!std::isnan(number)) fmt::format_to(std::back_inserter(out), "{}", number);
}

size_t get_row_count(const ColumnValues& column) {
  return std::visit([](const auto& values) { return values.size(); }, column);
}

class CsvSink : public TableSink {
 public:
  CsvSink(const OutputFile& output, const std::vector<ColumnSpec>& columns, char separator)
      : output_(output), separator_(separator) {
    std::vector<ColumnValues> header;
    header.reserve(columns.size());
    for (const ColumnSpec& column : columns) header.emplace_back(std::vector{column.name});
    CsvSink::append(header);
  }

  void append(const std::vector<ColumnValues>& columns) override {
    std::string text;
    for (size_t row = 0; row < get_row_count(columns[0]); ++row) {
      for (const ColumnValues& column : columns) {
        std::visit([&](const auto& values) { append_cell(values[row], text); }, column);
        text += separator_;
      }
      text.back() = '\n';
    }
    output_.append(text);
  }

  void close() override {}

 private:
  const OutputFile& output_;
  char separator_;
};

}  // namespace

TableWriter::TableWriter(const Path& path, std::vector<ColumnSpec> columns, IfExists if_exists)
    : output_(path, if_exists), columns_(std::move(columns)) {
  require(!columns_.empty(), "cannot write {} without columns", path.string());
  const std::string extension = ingest::normalize_name(path.extension().string());
  if (extension == "parquet") {
    sink_ = ingest::make_parquet_sink(output_.get_temporary_path(), columns_);
  } else {
    sink_ = std::make_unique<CsvSink>(output_, columns_, extension == "tsv" ? '\t' : ',');
  }
}

void TableWriter::append(const std::vector<ColumnValues>& columns) {
  const auto matches_spec = [&](const ColumnValues& values, const ColumnSpec& spec) {
    return values.index() == static_cast<size_t>(spec.type) &&
           get_row_count(values) == get_row_count(columns[0]);
  };
  require(std::ranges::equal(columns, columns_, matches_spec),
          "the column types or lengths of a batch do not match the schema of {}",
          output_.get_file().path().string());
  sink_->append(columns);
}

void TableWriter::finish() {
  sink_->close();
  output_.commit();
}

}  // namespace shardsage
