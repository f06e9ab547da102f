#include <fmt/ranges.h>
#include <fnmatch.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>

#include <cmath>

namespace shardsage::ingest {

std::optional<int> find_column(const Table& table, std::string_view name) {
  std::vector<int> matches = filter_columns(table, [&](int column) { return table.columns[column] == name; });
  if (matches.empty() && !normalize_name(name).empty()) {
    matches = filter_columns(table, [&, normalized_name = normalize_name(name)](int column) {
      return normalize_name(table.columns[column]) == normalized_name;
    });
  }
  require(matches.size() <= 1, "{} has {} columns named {}; choose one by its number", table.name,
          matches.size(), quote_for_message(name));
  if (!matches.empty()) return matches[0];
  const int64_t number = parse_integer(name).value_or(0);
  return number >= 1 && number <= std::ssize(table.columns) ? std::optional<int>(number - 1) : std::nullopt;
}

int require_column(const Table& table, std::string_view name, std::string_view requested_by) {
  const std::optional<int> column = find_column(table, name);
  if (!column) {
    fail("{} has no column {} for {}; its columns{} are {}", table.name, quote_for_message(name),
         requested_by, table.has_header ? "" : ", with no header,",
         format_column_list(table, table.list_column_indices()));
  }
  return *column;
}

std::vector<int> match_columns(const Table& table, const std::vector<std::string>& patterns,
                               OptionName option) {
  std::vector<int> columns;
  std::vector<bool> is_selected(table.columns.size());
  for (const std::string& pattern : patterns) {
    std::vector<int> matches;
    if (!find_column(table, pattern)) {
      matches = filter_columns(table, [&](int column) {
        return fnmatch(pattern.c_str(), table.columns[column].c_str(), FNM_CASEFOLD) == 0;
      });
    }
    if (matches.empty()) matches = {require_column(table, pattern, option.str())};
    for (const int column : matches) {
      if (!is_selected[column]) columns.push_back(column);
      is_selected[column] = true;
    }
  }
  return columns;
}

std::string format_column_list(const Table& table, const std::vector<int>& columns) {
  constexpr size_t kMaxListedColumns = 12;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(kMaxListedColumns, columns.size()); ++i)
    names.push_back(table.format_column_name(columns[i]));
  return fmt::format("{}{}", fmt::join(names, ", "),
                     columns.size() > kMaxListedColumns
                         ? fmt::format(" and {} more", columns.size() - kMaxListedColumns)
                         : "");
}

std::optional<int> choose_column(const Table& table, std::string_view requested, OptionName option,
                                 std::string_view names) {
  if (requested == "none") return std::nullopt;
  if (!requested.empty()) return require_column(table, requested, option.str());
  const auto matches = filter_columns(
      table, [&](int column) { return contains_word(names, normalize_name(table.columns[column])); });
  require(matches.size() <= 1, "{} has the columns {}; choose one with {}", table.name,
          format_column_list(table, matches), option);
  return matches.empty() ? std::nullopt : std::optional(matches[0]);
}

std::string get_column_reference(const Table& table, std::optional<int> column) {
  if (!column) return "none";
  const std::string& name = table.columns[*column];
  const bool is_unique = !name.empty() && name != "none" && std::ranges::count(table.columns, name) == 1;
  return is_unique ? name : std::to_string(*column + 1);
}

Cells get_sample_cells(const Table& table, int column) {
  constexpr int64_t kMaxSampleRows = 4096;
  const Cells& cells = table.first_batch.columns[column].text();
  return {cells.begin(), cells.begin() + std::min(kMaxSampleRows, std::ssize(cells))};
}

ContentType infer_content_type(const Cells& cells) {
  ContentType content_type = ContentType::empty;
  for (const std::string_view cell : cells) {
    if (cell.empty()) continue;
    const std::optional<double> number = parse_number(cell);
    const bool is_integer = number && (*number == std::trunc(*number) || cell.find('.') == cell.npos);
    content_type = std::max(content_type, is_integer ? ContentType::integers
                                          : number   ? ContentType::floats
                                                     : ContentType::text);
  }
  return content_type;
}

}  // namespace shardsage::ingest
