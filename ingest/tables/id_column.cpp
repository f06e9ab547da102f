#include <shardsage/base/error.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/id_column.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/io/cells.h>

#include <cmath>

namespace shardsage::ingest {
namespace {

struct IdCandidate {
  int column = 0;
  bool is_unique = false;
  bool is_text = false;
  int64_t known_count = 0;
};

// A column with a few duplicates is a candidate too, so that they are reported later as duplicate ids.
std::optional<IdCandidate> inspect_id_candidate(const Table& table, int column,
                                                const IdPredicate& is_known_id) {
  const Column& values = table.first_batch.columns[column];
  const bool has_fractions =
      std::ranges::any_of(values.reals, [](double value) { return value != std::trunc(value); });
  if (has_fractions || values.type == ValueType::list ||
      contains_word(kLabelColumnNames, normalize_name(table.columns[column])))
    return {};
  Cells cells = get_sample_cells(table, column);
  const int64_t row_count = std::ssize(cells);
  const ContentType content_type = infer_content_type(cells);
  if (content_type == ContentType::floats) return {};
  std::ranges::sort(cells);
  cells.erase(std::ranges::unique(cells).begin(), cells.end());
  if (2 * std::ssize(cells) <= row_count) return {};
  const auto is_known = [&](std::string_view id) {
    const std::optional<int64_t> number = parse_float_id(id);
    return is_known_id(id) || (number && is_known_id(std::to_string(*number)));
  };
  return IdCandidate{column, std::ssize(cells) == row_count, content_type == ContentType::text,
                     std::ranges::count_if(cells, is_known)};
}

// How strongly the column's name or metadata says that it holds ids.
int rank_id_name(const Table& table, int column) {
  const std::string& name = table.columns[column];
  if (is_unnamed(name) || contains_word(kRowIndexColumnNames, normalize_name(name))) return 0;
  if (contains_word(kIdColumnNames, normalize_name(name))) return normalize_name(name) == "id" ? 4 : 3;
  if (table.index_columns.contains(column)) return 2;
  // Without a header, the first column is the id by convention.
  return int{is_id_name(name) || (!table.has_header && column == 0)};
}

}  // namespace

std::optional<int> choose_id_column(const Table& table, std::string_view requested,
                                    const IdPredicate& is_known_id) {
  if (!requested.empty()) return choose_column(table, requested, "id-column"_option);
  std::vector<IdCandidate> candidates;
  int64_t max_known_count = 0;
  for (const int column : table.list_column_indices()) {
    std::optional<IdCandidate> candidate = inspect_id_candidate(table, column, is_known_id);
    if (!candidate && rank_id_name(table, column) >= 3) candidate = {column};
    // A feature may hold small integers that happen to be ids, but they are not unique.
    if (!candidate || (!candidate->is_unique && column > 0 && rank_id_name(table, column) == 0)) continue;
    candidates.push_back(*candidate);
    max_known_count = std::max(max_known_count, candidate->known_count);
  }
  const auto get_rank = [&](const IdCandidate& candidate) { return rank_id_name(table, candidate.column); };
  const int64_t row_count = std::ssize(get_sample_cells(table, 0));
  if (2 * max_known_count <= row_count) {
    // Few rows are endpoints, so the values are weak evidence, and they count only for text or a name that
    // fits.
    std::erase_if(candidates, [&](const IdCandidate& candidate) {
      return candidate.column > 0 && get_rank(candidate) == 0 &&
             !table.index_columns.contains(candidate.column) &&
             normalize_name(table.columns[candidate.column]) != "name" &&
             (!candidate.is_text || candidate.known_count == 0);
    });
    max_known_count = 0;
    for (const IdCandidate& candidate : candidates)
      max_known_count = std::max(max_known_count, candidate.known_count);
  }
  std::erase_if(candidates, [&](const IdCandidate& candidate) {
    return get_rank(candidate) >= 3 ? candidate.known_count == 0 && max_known_count > 0 && candidate.is_unique
                                    : 10 * candidate.known_count < 9 * max_known_count;
  });
  if (candidates.empty()) return std::nullopt;
  std::ranges::stable_sort(candidates, std::greater(), get_rank);
  const IdCandidate best = candidates[0];
  if (max_known_count == 0) return best.column;
  for (const IdCandidate& other : candidates) {
    require(get_rank(other) < get_rank(best) ||
                get_sample_cells(table, other.column) == get_sample_cells(table, best.column),
            "{} has the graph's node ids in the columns {}; choose one with {}", table.name,
            format_column_list(table, {best.column, other.column}), "id-column"_option);
  }
  return best.column;
}

}  // namespace shardsage::ingest
