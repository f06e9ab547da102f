#include <shardsage/base/error.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/split_columns.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>

namespace shardsage::ingest {
namespace {

constexpr size_t kMaxSplitValues = 10;

bool is_split_value(std::string_view cell) { return parse_split(cell).value_or(Split::none) != Split::none; }

// A column that only resembles a split is chosen too, so that its values are reported and not silently
// replaced by a random split.
bool is_split_column(const Table& table, int column) {
  const std::string& name = table.columns[column];
  if (normalize_name(name) == "split") return true;
  const bool has_split_name = is_split_name(name) && !parse_mask_name(name);
  if (!has_split_name && table.first_batch.columns[column].type != ValueType::text) return false;
  std::set<std::string_view> values;
  for (const std::string_view cell : table.first_batch.columns[column].text()) {
    if (!is_missing(cell)) values.insert(cell);
    if (values.size() > kMaxSplitValues) return false;
  }
  const bool may_be_split = has_split_name || contains_word(kSplitColumnNames, normalize_name(name));
  if (values.empty()) return may_be_split && !table.is_single_batch;
  return has_split_name || look_like_splits({values.begin(), values.end()}) ||
         (may_be_split && std::ranges::any_of(values, is_split_value));
}

}  // namespace

bool look_like_splits(const Cells& distinct_values) {
  const auto is_held_out_name = [](std::string_view cell) {
    return is_split_value(cell) || contains_word(" holdout heldout eval evaluation ", normalize_name(cell));
  };
  if (distinct_values.size() > kMaxSplitValues || std::ranges::none_of(distinct_values, is_split_value))
    return false;
  // "train" is also a means of transport, and "dev" and "test" are also environments.
  return std::ranges::all_of(distinct_values,
                             [](std::string_view cell) { return parse_split(cell).has_value(); }) ||
         (std::ranges::count(distinct_values, Split::train, parse_split) > 0 &&
          std::ranges::count_if(distinct_values, is_held_out_name) >= 2);
}

SplitColumns::SplitColumns(const Table& table, std::string_view requested, int split_index) {
  if (requested == "none") return;
  if (!requested.empty()) {
    columns_ = {require_column(table, requested, "split-column"_option.str())};
    return;
  }
  const std::vector<int> split_name_columns =
      filter_columns(table, [&](int column) { return is_split_column(table, column); });
  if (!split_name_columns.empty()) {
    check_split_index(table.name, split_index, std::ssize(split_name_columns));
    columns_ = {split_name_columns[split_index]};
    return;
  }
  columns_ = filter_columns(table, [&](int column) {
    const auto is_bool = [](std::string_view cell) { return cell.empty() || parse_bool(cell); };
    return parse_mask_name(table.columns[column]) &&
           (normalize_name(table.columns[column]).ends_with("mask") ||
            std::ranges::all_of(get_sample_cells(table, column), is_bool));
  });
  for (const int column : columns_) mask_splits_.push_back(*parse_mask_name(table.columns[column]));
  if (!columns_.empty()) check_split_index(table.name, split_index, 1);
}

Split SplitColumns::read(const Table& table, const RowBatch& rows, int64_t row, int id_column) const {
  Split row_split = Split::none;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const std::string_view cell = rows.columns[columns_[i]][row];
    const auto format_location = [&] {
      return table.format_cell_location(rows.row_numbers[row], columns_[i]);
    };
    if (mask_splits_.empty()) {
      const std::optional<Split> split = parse_split(cell);
      if (!split)
        fail("{}: {} is not train, valid, test or empty; respell it, or specify {} for a random split",
             format_location(), quote_for_message(cell), "split-column"_option.with_value("none"));
      return *split;
    }
    const std::optional<bool> mask_value = cell.empty() ? false : parse_bool(cell);
    if (!mask_value) fail("{}: {} is neither true nor false", format_location(), quote_for_message(cell));
    if (!*mask_value) continue;
    if (row_split != Split::none) {
      fail("{}: {} is in two splits, {} and {}", format_location(),
           quote_for_message(rows.columns[id_column][row]), get_split_name(row_split),
           get_split_name(mask_splits_[i]));
    }
    row_split = mask_splits_[i];
  }
  return row_split;
}

}  // namespace shardsage::ingest
