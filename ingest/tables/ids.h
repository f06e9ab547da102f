// Reads columns of ids, and checks how the ids are spelled.
#pragma once

#include <shardsage/ingest/tables/id_table.h>
#include <shardsage/io/table.h>

namespace shardsage::ingest {

// Adds one id per row to `ids`: the cell in `column`, or the row index if `column` is -1. Fails on an empty
// or duplicate id.
void add_row_ids(const Table& table, const RowBatch& rows, int column, IdTable& ids);

// Whether `id` is an int64 in its one decimal spelling, unlike 007 and +7.
bool is_canonical_integer(std::string_view id);
bool are_canonical_integers(const IdTable& ids);

// Returns the integer that `id` spells as a float, such as 12.0 or 1e+05.
std::optional<int64_t> parse_float_id(std::string_view id);

// pandas, R and NumPy write integers as 12.0, 1e+05 or 1.2e+01. If all `ids` are integers and some are
// spelled like that, respells them, and returns the new index of each old one. Otherwise returns an empty
// vector.
std::vector<InputIndex> respell_float_ids(IdTable& ids);

// Adds a note about ids that appear to be two representations of one id, such as two Unicode forms of an
// accented letter. Fails if many ids are affected.
void check_equivalent_ids(const IdTable& ids, std::string_view origin, std::vector<std::string>& notes);

}  // namespace shardsage::ingest
