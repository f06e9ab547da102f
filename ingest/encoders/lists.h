// Cells that hold several values: vectors, and lists of categories.
#pragma once

#include <shardsage/io/column.h>

#include <span>

namespace shardsage::ingest {

// Parses a cell such as [1, 2], "0.1,0.2" or "1 2" into `values`. Returns false if the cell is not a vector.
bool parse_vector(std::string_view cell, std::vector<double>& values);

// Reads a list of numbers or a vector in text. Returns false if the row holds neither.
bool read_vector(const Column& column, int64_t row, std::vector<double>& values);

// Splits a cell of the form a;b, a|b or ['a', 'b'], and with `split_on_commas` a,b. A quoted item may contain
// separators.
std::vector<std::string_view> split_list(std::string_view cell, bool split_on_commas);

// Formats the items of a list column as ['a', 'b'], which split_list() inverts.
std::string format_list(const Column& column, int64_t row);

// Whether the `distinct` cells are lists, rather than names that contain a separator. They are if an item of
// one cell also occurs in another. Commas are common in names, so with `split_on_commas` the item must equal
// an entire cell.
bool are_lists(std::span<const std::string_view> distinct, bool split_on_commas);

}  // namespace shardsage::ingest
