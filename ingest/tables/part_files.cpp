#include <glob.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/part_files.h>
#include <shardsage/io/cells.h>

#include <charconv>

namespace shardsage::ingest {
namespace {

using PartitionValues = std::vector<std::pair<std::string, std::string>>;

// Hive escapes characters in directory names as %XX, and has a placeholder for null.
std::string decode_partition_value(std::string_view text) {
  if (text == "__HIVE_DEFAULT_PARTITION__") return "";
  std::string value;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(&text[i + 1], &text[i + 2] + 1, byte, 16).ptr == &text[i + 2] + 1;
    value += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return value;
}

PartitionValues parse_partition_values(const PartFile& part, const Table& table) {
  PartitionValues values;
  for (const Path& component : Path(part.relative_path).parent_path()) {
    const std::string& name = component.native();
    const size_t separator = name.find('=');
    if (separator == name.npos || std::ranges::count(table.columns, name.substr(0, separator)) > 0) continue;
    values.emplace_back(name.substr(0, separator), decode_partition_value(name.substr(separator + 1)));
  }
  return values;
}

// Opens a part with the dialect of the first one. A later text file may lack the header, as split(1) leaves
// it.
Table open_later_part(const PartFile& part, const Table& first, TableOptions options) {
  options.header = first.has_header;
  if (first.delimiter) options.separators = *first.delimiter;
  Table table = open_table(part.open(), options);
  if (table.columns == first.columns || (table.first_batch.size() == 0 && !table.has_header)) return table;
  const bool lacks_header = table.delimiter && table.columns.size() == first.columns.size() &&
                            std::ranges::find_first_of(table.columns, first.columns) == table.columns.end();
  require(lacks_header, "{} has the columns {}, but {} has {}", table.name,
          format_column_list(table, table.list_column_indices()), first.name,
          format_column_list(first, first.list_column_indices()));
  options.header = false;
  return open_table(part.open(), options);
}

struct PartedTable {
  std::vector<PartFile> parts;
  TableOptions options;
  Table first;
};

class PartReader {
 public:
  PartReader(std::shared_ptr<const PartedTable> table, std::vector<int> requested_columns)
      : table_(std::move(table)), requested_columns_(std::move(requested_columns)) {
    std::erase_if(requested_columns_,
                  [&](int column) { return column >= std::ssize(table_->first.columns); });
  }

  std::optional<RowBatch> operator()() {
    std::optional<RowBatch> rows = read_batch_ ? read_batch_() : std::nullopt;
    while ((!rows || rows->size() == 0) && (rows || open_next_part())) rows = read_batch_();
    if (!rows) return rows;
    for (int64_t& row_number : rows->row_numbers) row_number |= part_index_ << kPartIndexShift;
    for (const auto& [key, value] : *partition_values_)
      rows->columns.push_back({.cells = Cells(rows->size(), value), .storage = partition_values_});
    return rows;
  }

 private:
  bool open_next_part() {
    if (part_index_ + 1 == std::ssize(table_->parts)) return false;
    const PartFile& part = table_->parts[++part_index_];
    const Table& first = table_->first;
    partition_values_ = std::make_shared<PartitionValues>(parse_partition_values(part, first));
    require(std::ranges::equal(*partition_values_, parse_partition_values(table_->parts[0], first), {},
                               &PartitionValues::value_type::first, &PartitionValues::value_type::first),
            "{} and {} are partitioned by different columns", first.name, part.path);
    read_batch_ = part_index_ == 0 ? first.open(requested_columns_)
                                   : open_later_part(part, first, table_->options).open(requested_columns_);
    return true;
  }

  std::shared_ptr<const PartedTable> table_;
  std::vector<int> requested_columns_;
  int64_t part_index_ = -1;
  RowBatchReader read_batch_;
  std::shared_ptr<const PartitionValues> partition_values_;
};

}  // namespace

bool is_part_file(const Path& relative_path) {
  return std::ranges::none_of(relative_path, [](const Path& component) {
    const std::string& name = component.native();
    return name.starts_with('.') || (name.starts_with('_') && name.find('=') == name.npos);
  });
}

std::vector<PartFile> list_part_files(const Path& path) {
  std::vector<PartFile> parts;
  const auto add_part = [&](const Path& file, const Path& relative_path) {
    parts.push_back({file, relative_path, [file] { return open_file_source(file); }});
  };
  std::error_code error;
  if (is_directory(path, error)) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path)) {
      const Path relative_path = entry.path().lexically_relative(path);
      if (!entry.is_directory() && is_part_file(relative_path)) add_part(entry.path(), relative_path);
    }
  } else if (!exists(path, error) && path.native().find_first_of("*?[") != std::string::npos) {
    glob_t matches{};
    glob(path.c_str(), 0, nullptr, &matches);
    for (const Path file : std::span(matches.gl_pathv, matches.gl_pathc)) {
      if (is_part_file(file.filename())) add_part(file, file);
    }
    globfree(&matches);
  } else {
    add_part(path, "");
  }
  std::ranges::sort(parts, natural_less, &PartFile::path);
  return parts;
}

Table open_parts(const std::string& name, std::vector<PartFile> parts, const TableOptions& options) {
  if (parts.size() == 1 && parts[0].relative_path.empty()) return open_table(parts[0].open(), options);
  // Spark writes a file of zero bytes for an empty partition.
  std::erase_if(parts, [](const PartFile& part) { return read_prefix(part.open(), 1).empty(); });
  require(!parts.empty(), "{} has no files with rows", name);
  Table first = open_table(parts[0].open(), options);
  Table table = first;
  table.name = name;
  table.format += fmt::format(", {} part file{}", parts.size(), parts.size() == 1 ? "" : "s");
  for (const PartFile& part : parts) table.part_names.push_back(part.path);
  for (const auto& [key, value] : parse_partition_values(parts[0], first)) table.columns.push_back(key);
  table.open = [parted = std::make_shared<const PartedTable>(std::move(parts), options, std::move(first))](
                   const std::vector<int>& requested_columns) {
    return PartReader(parted, requested_columns);
  };
  read_first_batch(table);
  return table;
}

}  // namespace shardsage::ingest
