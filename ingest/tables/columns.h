// Finds the columns of a table by name, number or pattern.
#pragma once

#include <shardsage/base/option_name.h>
#include <shardsage/ingest/tables/column_names.h>
#include <shardsage/io/table.h>

namespace shardsage::ingest {

template <class Predicate>
std::vector<int> filter_columns(const Table& table, const Predicate& predicate) {
  std::vector<int> matches = table.list_column_indices();
  std::erase_if(matches, [&](int column) { return !predicate(column); });
  return matches;
}

// Finds a column by name, ignoring case and separators, or by 1-based number.
std::optional<int> find_column(const Table& table, std::string_view name);
// Like find_column(), but fails with a list of the columns if there is no match. `requested_by` names the
// option or other origin of `name` in that message.
int require_column(const Table& table, std::string_view name, std::string_view requested_by);
// Returns the columns that match `patterns`, in which * and ? are wildcards.
std::vector<int> match_columns(const Table& table, const std::vector<std::string>& patterns,
                               OptionName option);
// Returns the `requested` column, none for "none", or else the one whose name is in the word list `names`.
std::optional<int> choose_column(const Table& table, std::string_view requested, OptionName option,
                                 std::string_view names = "");

// Returns a name or number that find_column() resolves to `column`, or "none".
std::string get_column_reference(const Table& table, std::optional<int> column);
// Formats the names of the first 12 `columns` for a message.
std::string format_column_list(const Table& table, const std::vector<int>& columns);

// The first rows of the column, as text.
Cells get_sample_cells(const Table& table, int column);

enum class ContentType { empty, integers, floats, text };
ContentType infer_content_type(const Cells& cells);

}  // namespace shardsage::ingest
