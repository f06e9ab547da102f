#include <shardsage/io/cells.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

namespace shardsage::ingest {
namespace {

template <class Number>
std::optional<Number> parse_as(std::string_view cell) {
  cell = trim(cell);
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  if (error != std::errc() || end != cell.data() + cell.size()) return std::nullopt;
  return number;
}

// Removes the leading digits from `text` and returns them without leading zeros.
std::string_view consume_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  const auto is_whitespace = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  while (!text.empty() && (is_whitespace(text.front()) || text.starts_with(kNoBreakSpace))) {
    text.remove_prefix(is_whitespace(text.front()) ? 1 : 2);
  }
  while (!text.empty() && (is_whitespace(text.back()) || text.ends_with(kNoBreakSpace))) {
    text.remove_suffix(is_whitespace(text.back()) ? 1 : 2);
  }
  return text;
}

std::string normalize_name(std::string_view name) {
  std::string normalized;
  for (const char c : trim(name)) {
    if (c == ' ' || c == '_' || c == '-' || c == '.' || c == ':') continue;
    normalized += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return normalized;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> tokens;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, begin), text.size());
    const std::string_view token = trim(text.substr(begin, end - begin));
    if (!token.empty()) tokens.push_back(token);
    begin = end + 1;
  }
  return tokens;
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 13> kMissingValueMarkers = {
      "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "\\N", "?"};
  return cell.size() <= 4 && (cell.empty() || !is_digit(cell.back())) &&
         std::ranges::find(kMissingValueMarkers, cell) != kMissingValueMarkers.end();
}

std::optional<int64_t> parse_integer(std::string_view cell) { return parse_as<int64_t>(cell); }

std::optional<double> parse_number(std::string_view cell) {
  constexpr std::string_view kMinusSign = "\u2212";
  if (!cell.starts_with(kMinusSign)) return parse_as<double>(cell);
  return parse_as<double>("-" + std::string(cell.substr(kMinusSign.size())));
}

std::optional<float> parse_finite(std::string_view cell) {
  const std::optional<double> number = parse_number(cell);
  if (!number || !(std::abs(*number) <= std::numeric_limits<float>::max())) return std::nullopt;
  return static_cast<float>(*number);
}

bool is_comma_number(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t comma = cell.find_first_not_of("0123456789");
  if (comma == 0 || comma >= cell.size() - 1 || cell.empty() || cell[comma] != ',') return false;
  return is_digit(cell[comma + 1]) && parse_number(cell.substr(comma + 1)) && cell.find('.') == cell.npos;
}

bool is_grouped_number(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t leading_digit_count = cell.find_first_not_of("0123456789");
  if (leading_digit_count == 0 || leading_digit_count > 3 || cell[0] == '0') return false;
  for (const std::string_view separator : {",", ".", "'", " ", "\u00a0", "\u202f"}) {
    std::string_view rest = cell.substr(leading_digit_count);
    while (rest.starts_with(separator) && rest.size() >= separator.size() + 3 &&
           std::ranges::all_of(rest.substr(separator.size(), 3), is_digit)) {
      rest.remove_prefix(separator.size() + 3);
    }
    if (rest.size() == cell.size() - leading_digit_count) continue;
    return rest.empty() || ((rest[0] == '.' || rest[0] == ',') && rest[0] != separator[0] &&
                            std::ranges::all_of(rest.substr(1), is_digit));
  }
  return false;
}

std::optional<double> parse_formatted_number(std::string_view cell) {
  constexpr size_t kMaxLength = 40;
  if (cell.size() > kMaxLength) return std::nullopt;
  std::string text(cell);
  for (const std::string_view symbol : {"$", "\u20ac", "\u00a3", "\u00a5", "\u20b9", "%"}) {
    const size_t offset = text.find(symbol);
    if (offset == text.npos || (offset > size_t{text[0] == '-'} && offset + symbol.size() < text.size()))
      continue;
    text = std::string(trim(text.erase(offset, symbol.size())));
    break;
  }
  if (is_grouped_number(text) && text.find(',') < text.find('.')) std::erase(text, ',');
  return parse_number(text);
}

std::optional<bool> parse_bool(std::string_view cell) {
  if (const std::optional<double> number = parse_number(cell)) {
    return number == 0 || number == 1 ? std::optional(number == 1) : std::nullopt;
  }
  const std::string word = normalize_name(cell);
  if (word == "true" || word == "yes") return true;
  if (word == "false" || word == "no") return false;
  return std::nullopt;
}

std::optional<std::string_view> strip_brackets(std::string_view cell) {
  for (const std::string_view pair : {"[]", "()", "{}"}) {
    if (cell.starts_with(pair[0]) && cell.ends_with(pair[1])) return cell.substr(1, cell.size() - 2);
  }
  return std::nullopt;
}

bool natural_less(std::string_view a, std::string_view b) {
  const bool is_lexicographically_less = a < b;
  while (!a.empty() && !b.empty()) {
    if (is_digit(a[0]) && is_digit(b[0])) {
      const std::string_view x = consume_digits(a);
      const std::string_view y = consume_digits(b);
      if (x != y) return std::pair(x.size(), x) < std::pair(y.size(), y);
    } else if (a[0] != b[0]) {
      return a < b;
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? is_lexicographically_less : a.empty();
}

}  // namespace shardsage::ingest
