#include <fmt/format.h>
#include <shardsage/ingest/encoders/lists.h>
#include <shardsage/io/cells.h>

#include <algorithm>
#include <unordered_set>

namespace shardsage::ingest {

bool parse_vector(std::string_view cell, std::vector<double>& values) {
  const std::string_view list = strip_brackets(cell).value_or(cell);
  const auto is_separator = [](char c) {
    return c == ',' || c == ' ' || c == ';' || c == '\t' || c == '\n' || c == '\r';
  };
  values.clear();
  for (auto begin = list.begin();
       (begin = std::find_if_not(begin, list.end(), is_separator)) != list.end();) {
    const auto end = std::find_if(begin, list.end(), is_separator);
    const std::optional<double> number = parse_number({begin, end});
    if (!number) return false;
    values.push_back(*number);
    begin = end;
  }
  // A single value is a vector only in square brackets, because (5) is accounting notation for -5.
  return values.size() > (cell.starts_with('[') ? 0 : 1);
}

bool read_vector(const Column& column, int64_t row, std::vector<double>& values) {
  if (column.type != ValueType::list) return parse_vector(column[row], values);
  if (!column.items->is_numeric()) return false;
  const int64_t begin = column.integers[row];
  values.resize(column.integers[row + 1] - begin);
  if (column.items->type == ValueType::real) {
    std::copy_n(column.items->reals.begin() + begin, values.size(), values.begin());
  } else {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = column.items->get_number(begin + i);
  }
  return true;
}

std::vector<std::string_view> split_list(std::string_view cell, bool split_on_commas) {
  if (is_missing(cell)) return {};
  const std::optional<std::string_view> inside = strip_brackets(cell);
  if (!inside) return split(cell, split_on_commas ? ",;|" : ";|");
  std::vector<std::string_view> items;
  for (std::string_view rest = trim(*inside); !rest.empty(); rest = trim(rest)) {
    const size_t closing_quote = rest[0] == '\'' || rest[0] == '"' ? rest.find(rest[0], 1) : rest.npos;
    const bool is_quoted = closing_quote != rest.npos;
    const size_t end = is_quoted ? closing_quote : std::min(rest.find_first_of(",;|"), rest.size());
    const std::string_view item = is_quoted ? rest.substr(1, end - 1) : trim(rest.substr(0, end));
    if (!item.empty()) items.push_back(item);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return items;
}

std::string format_list(const Column& column, int64_t row) {
  if (column.is_null(row) || column.items->type != ValueType::text) return std::string(column[row]);
  std::string text = "[";
  for (int64_t i = column.integers[row]; i < column.integers[row + 1]; ++i) {
    const std::string_view item = (*column.items)[i];
    text += fmt::format("{0}{1}{0},", item.find('\'') == item.npos ? '\'' : '"', item);
  }
  return text + "]";
}

bool are_lists(std::span<const std::string_view> distinct, bool split_on_commas) {
  const std::unordered_set<std::string_view> cells(distinct.begin(), distinct.end());
  std::unordered_set<std::string_view> seen_items;
  for (const std::string_view cell : cells) {
    const std::vector<std::string_view> items = split_list(cell, split_on_commas);
    if (items.size() < 2 && !cell.starts_with('[')) continue;
    for (const std::string_view item : items) {
      if (cells.contains(item) || (!seen_items.insert(item).second && !split_on_commas)) return true;
    }
  }
  return false;
}

}  // namespace shardsage::ingest
