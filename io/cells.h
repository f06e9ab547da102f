// Parsers and predicates for the text of a table cell.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shardsage::ingest {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Removes leading and trailing spaces, tabs, carriage returns and no-break spaces.
std::string_view trim(std::string_view text);

// Converts `name` to lower case and removes spaces, '_', '-', '.' and ':'. Column names and file names are
// compared in this form.
std::string normalize_name(std::string_view name);

// Splits `text` at each character in `separators`, trims the tokens and omits the empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// Whether `cell` is empty or a common missing-value marker, such as NA or null.
bool is_missing(std::string_view cell);

std::optional<int64_t> parse_integer(std::string_view cell);
std::optional<double> parse_number(std::string_view cell);
// Returns nullopt for NaN, infinity and values outside the range of float.
std::optional<float> parse_finite(std::string_view cell);
// Whether `cell` is digits, one comma and digits. This form is ambiguous: the comma may be a decimal
// separator (12,5), a list separator or a thousands separator (1,250).
bool is_comma_number(std::string_view cell);
// Whether `cell` is a number with thousands separators, such as 1,234.5 or 1.234,5.
bool is_grouped_number(std::string_view cell);
// Parses a number as a spreadsheet displays it: with a currency symbol, a percent sign, or commas as
// thousands separators.
std::optional<double> parse_formatted_number(std::string_view cell);
// Accepts true, false, yes, no, 1 and 0.
std::optional<bool> parse_bool(std::string_view cell);

// Returns the text inside [...], (...) or {...}, or nullopt if `cell` is not enclosed in brackets.
std::optional<std::string_view> strip_brackets(std::string_view cell);

// Natural sort order: digit sequences are compared as numbers, so g2 precedes g10.
bool natural_less(std::string_view a, std::string_view b);

}  // namespace shardsage::ingest
