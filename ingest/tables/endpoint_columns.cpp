#include <shardsage/base/error.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/endpoint_columns.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>

namespace shardsage::ingest {
namespace {

constexpr size_t kMaxComparedColumns = 6;

// Finds a pair of endpoint columns by name, such as src and dst, or paper_1 and paper_2. With `is_strict`,
// the rest of the name must be empty or in kNodeIdWords. Otherwise it is arbitrary, but the source must be
// one of the first two columns.
std::optional<std::array<int, 2>> find_endpoints_by_name(const Table& table, bool is_strict) {
  std::map<std::string, int, std::less<>> columns;
  for (const int column : table.list_column_indices())
    columns.emplace(normalize_name(table.columns[column]), column);
  for (const auto& [source_affix, destination_affix] : kEndpointAffixes) {
    for (const int column : table.list_column_indices()) {
      const std::string name = normalize_name(table.columns[column]);
      const std::optional<std::string_view> stem = strip_affix(name, source_affix);
      if (!stem || (is_strict ? !stem->empty() && !contains_word(kNodeIdWords, *stem) : column > 1)) continue;
      const auto other =
          columns.find(name.starts_with(source_affix) ? fmt::format("{}{}", destination_affix, *stem)
                                                      : fmt::format("{}{}", *stem, destination_affix));
      if (other != columns.end()) return std::array{column, other->second};
    }
  }
  return std::nullopt;
}

Cells list_distinct_values(const Table& table, int column) {
  Cells cells = table.first_batch.columns[column].text();
  std::ranges::sort(cells);
  cells.erase(std::ranges::unique(cells).begin(), cells.end());
  return cells;
}

size_t count_shared_values(const Cells& first, const Cells& second) {
  return std::ranges::count_if(
      first, [&](std::string_view cell) { return std::ranges::binary_search(second, cell); });
}

// Fails if the table is an adjacency matrix, or has one edge in each column.
void reject_matrix(const Table& table) {
  const RowBatch& rows = table.first_batch;
  const int64_t first_column = int{is_unnamed(table.columns[0])};
  const int64_t column_count = std::ssize(table.columns) - first_column;
  if (column_count < 4) return;
  int64_t zero_count = 0;
  bool has_zero_diagonal = true;
  for (int64_t column = 0; column < column_count; ++column) {
    for (int64_t row = 0; row < rows.size(); ++row) {
      const std::optional<double> number = parse_number(rows.columns[first_column + column][row]);
      if (!number) return;
      zero_count += int{number == 0};
      has_zero_diagonal &= row != column || number == 0;
    }
  }
  const bool is_square = table.is_single_batch ? rows.size() == column_count : rows.size() < column_count;
  require(!is_square || (!has_zero_diagonal && 2 * zero_count < rows.size() * column_count),
          "{} looks like an adjacency matrix; write one edge per row, or save it with scipy.sparse.save_npz "
          "(or specify "
          "{} and {})",
          table.name, "src-column"_option, "dst-column"_option);
  require(!table.is_single_batch || rows.size() != 2 || column_count < 5 || table.has_header,
          "{} looks like an edge_index, with one edge in each column; transpose it, or save it as .npy (or "
          "specify {} "
          "and {})",
          table.name, "src-column"_option, "dst-column"_option);
}

// Whether one of the first two `candidates` looks like a relation or a record marker: it has few values,
// while its partner shares many with a later column.
bool has_better_pair(const Table& table, const std::vector<int>& candidates) {
  std::vector<Cells> values;
  for (size_t i = 0; i < std::min(kMaxComparedColumns, candidates.size()); ++i)
    values.push_back(list_distinct_values(table, candidates[i]));
  const bool are_disjoint = count_shared_values(values[0], values[1]) == 0;
  for (size_t other = 2; other < values.size(); ++other) {
    for (const size_t suspect : {0, 1}) {
      const Cells& partner = values[1 - suspect];
      const size_t min_size = std::min(partner.size(), values[other].size());
      const bool has_few_values = are_disjoint ? values[suspect].size() <= min_size
                                               : suspect == 1 && 10 * values[suspect].size() < min_size;
      if (has_few_values &&
          5 * count_shared_values(partner, values[other]) >= std::max(partner.size(), values[other].size()))
        return true;
    }
  }
  return false;
}

}  // namespace

bool have_paired_names(const Table& table, const std::array<int, 2>& endpoints) {
  return find_endpoints_by_name(table, true) == endpoints ||
         find_endpoints_by_name(table, false) == endpoints;
}

bool do_columns_share_values(const Table& table) {
  std::vector<Cells> values;
  for (size_t column = 0; column < std::min(kMaxComparedColumns, table.columns.size()); ++column) {
    const Cells cells = list_distinct_values(table, static_cast<int>(column));
    if (std::ranges::any_of(values,
                            [&](const Cells& other) { return count_shared_values(cells, other) > 0; }))
      return true;
    values.push_back(cells);
  }
  return false;
}

std::array<int, 2> choose_endpoint_columns(const Table& table, const std::array<std::string, 2>& requested) {
  require(table.columns.size() >= 2, "{} has one column, and edges need two; the first row is {} (see {})",
          table.name, quote_for_message(table.first_batch.size() > 0 ? table.first_batch.columns[0][0] : ""),
          "delimiter"_option);
  std::optional<int> source = choose_column(table, requested[0], "src-column"_option);
  std::optional<int> destination = choose_column(table, requested[1], "dst-column"_option);
  std::optional<std::array<int, 2>> named = find_endpoints_by_name(table, true);
  if (!named) named = find_endpoints_by_name(table, false);
  if (table.has_header && named) {
    if (!source) source = (*named)[destination == (*named)[0] ? 1 : 0];
    if (!destination) destination = (*named)[source == (*named)[1] ? 0 : 1];
  }
  if (!source && !destination) reject_matrix(table);
  const auto infer_column_type = [&](int column) {
    return infer_content_type(get_sample_cells(table, column));
  };
  std::vector<int> candidates = filter_columns(table, [&](int column) {
    const std::string name = normalize_name(table.columns[column]);
    if ((source && destination) || column == source || column == destination) return false;
    return table.columns.size() == 2 ||
           (infer_column_type(column) != ContentType::empty && !is_unnamed(table.columns[column]) &&
            !contains_word(kWeightColumnNames, name) &&
            (!contains_word(kOtherColumnNames, name) || name == "name") &&
            !contains_word(kLabelColumnNames, name) && !is_split_name(table.columns[column]));
  });
  std::vector<int> id_columns = candidates;
  std::erase_if(id_columns, [&](int column) { return get_id_stem(table.columns[column]).empty(); });
  if (id_columns.size() == 2 && !source && !destination) candidates = id_columns;
  // Among more candidates the first two are used, unless a header is present and their content types differ
  // or another candidate has the same type.
  const size_t unresolved_count = int{!source} + int{!destination};
  const auto has_type_of_first = [&](int column) {
    return infer_column_type(column) == infer_column_type(candidates[0]);
  };
  const bool is_unambiguous =
      candidates.size() == unresolved_count ||
      (candidates.size() > 2 && unresolved_count == 2 && !has_better_pair(table, candidates) &&
       (!table.has_header || (has_type_of_first(candidates[1]) &&
                              std::none_of(candidates.begin() + 2, candidates.end(), has_type_of_first))));
  require(is_unambiguous,
          "{} has the columns {}, and more than one pair could be the endpoints; specify {} and {}",
          table.name, format_column_list(table, table.list_column_indices()), "src-column"_option,
          "dst-column"_option);
  const std::array endpoints = {source ? *source : candidates[0],
                                destination ? *destination : candidates[unresolved_count - 1]};
  require(endpoints[0] != endpoints[1], "{}: column {} cannot be both the source and the destination",
          table.name, table.format_column_name(endpoints[0]));
  return endpoints;
}

}  // namespace shardsage::ingest
