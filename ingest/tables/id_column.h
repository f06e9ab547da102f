// Chooses the column of a table that holds node ids.
#pragma once

#include <shardsage/io/table.h>

namespace shardsage::ingest {

using IdPredicate = std::function<bool(std::string_view id)>;

// Returns the `requested` column. If that is empty, returns the column whose values are unique and
// `is_known_id`; names only break ties, and a tie that remains is an error. Returns nullopt if the ids are
// the row indices.
std::optional<int> choose_id_column(const Table& table, std::string_view requested,
                                    const IdPredicate& is_known_id);

}  // namespace shardsage::ingest
