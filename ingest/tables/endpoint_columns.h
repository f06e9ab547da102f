// Chooses the two columns of an edge table that hold the endpoints.
#pragma once

#include <shardsage/io/table.h>

#include <array>

namespace shardsage::ingest {

// Returns the `requested` columns, and infers those that are empty. A guess that the names do not support is
// checked against the values, and is an error if another reading fits.
std::array<int, 2> choose_endpoint_columns(const Table& table, const std::array<std::string, 2>& requested);

// Whether the names are a pair such as src and dst, which implies that both columns hold the same kind of id.
bool have_paired_names(const Table& table, const std::array<int, 2>& endpoints);

// Whether any two of the table's first columns share a value, as the endpoints of nearly every graph do.
bool do_columns_share_values(const Table& table);

}  // namespace shardsage::ingest
