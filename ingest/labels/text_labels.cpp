#include <shardsage/ingest/encoders/lists.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/unicode.h>

#include <unordered_map>

namespace shardsage::ingest {
namespace {

// Maps each distinct label name to its index. finish() assigns the indices in natural sort order, and returns
// the names in that order.
struct LabelVocabulary {
  std::unordered_map<std::string_view, int32_t> indices;

  std::vector<std::string> finish(const LabelOptions& options) {
    check_class_count(std::ssize(indices), options);
    std::vector<std::string> names;
    names.reserve(indices.size());
    for (const auto& [name, index] : indices) names.emplace_back(name);
    std::ranges::sort(names, natural_less);
    for (size_t i = 0; i < names.size(); ++i) indices.at(names[i]) = i;
    return names;
  }
};

Labels encode_class_names(std::span<const std::string> cells, const LabelOptions& options) {
  const auto is_unlabeled = [&](std::string_view cell) {
    return options.no_label.empty() ? is_missing(cell) : cell.empty();
  };
  LabelVocabulary vocabulary;
  for (const std::string& cell : cells) {
    if (!is_unlabeled(cell)) vocabulary.indices.emplace(cell, 0);
  }
  Labels labels{.kind = LabelKind::classes, .names = vocabulary.finish(options)};
  for (const std::string& cell : cells) {
    labels.classes.push_back(is_unlabeled(cell) ? -1 : vocabulary.indices.at(cell));
  }
  return labels;
}

bool are_label_lists(std::span<const std::string> cells, bool split_on_commas) {
  return are_lists(Cells(cells.begin(), cells.end()), split_on_commas);
}

Labels encode_label_lists(std::span<const std::string> cells, const LabelOptions& options) {
  const bool split_on_commas = !are_label_lists(cells, false);
  LabelVocabulary vocabulary;
  for (const std::string& cell : cells) {
    for (const std::string_view name : split_list(cell, split_on_commas)) vocabulary.indices.emplace(name, 0);
  }
  Labels labels{.kind = LabelKind::multilabel, .names = vocabulary.finish(options)};
  const int64_t column_count = std::ssize(labels.names);
  if (column_count == 0) return {};
  check_label_matrix_size(std::ssize(cells), column_count, options);
  labels.values.resize(cells.size() * column_count);
  for (size_t input_index = 0; input_index < cells.size(); ++input_index) {
    float* row = &labels.values[input_index * column_count];
    if (is_missing(cells[input_index])) std::fill_n(row, column_count, kMissingLabel);
    for (const std::string_view name : split_list(cells[input_index], split_on_commas))
      row[vocabulary.indices.at(name)] = 1;
  }
  return labels;
}

// Parses the cells as a row-major numeric matrix, or returns nullopt if a value is not a number or the row
// lengths differ. A cell with more than one value must be enclosed in brackets.
std::optional<std::vector<double>> parse_numeric_rows(std::span<const std::string> cells) {
  std::vector<double> values;
  size_t column_count = 0;
  for (size_t input_index = 0; input_index < cells.size(); ++input_index) {
    if (is_missing(cells[input_index])) continue;
    const std::optional<std::string_view> inside = strip_brackets(cells[input_index]);
    const auto tokens = inside ? split(*inside, ", ") : std::vector<std::string_view>{cells[input_index]};
    if (column_count == 0) column_count = tokens.size();
    if (tokens.empty() || tokens.size() != column_count || cells.size() * column_count > kMaxLabelMatrixSize)
      return std::nullopt;
    values.resize(input_index * column_count, kMissingLabel);
    for (const std::string_view token : tokens) {
      const std::optional<double> number = parse_number(token);
      if (!number) return std::nullopt;
      values.push_back(*number);
    }
  }
  values.resize(cells.size() * column_count, kMissingLabel);
  return values;
}

// Encodes numeric cells as classes whose names keep the input's spelling. -1 marks an unlabeled node, unless
// the classes are -1 and 1, other negative values occur, or `no_label` is set.
Labels encode_numeric_class_names(std::span<const std::string> cells, std::span<const double> values,
                                  const LabelOptions& options) {
  const bool signed_classes =
      are_plus_minus_one(values) || find_unique_values(values).front() < -1 || !options.no_label.empty();
  std::vector<std::string> names(cells.begin(), cells.end());
  for (size_t i = 0; i < names.size(); ++i) {
    if (values[i] == -1 && !signed_classes) names[i].clear();
    // pandas writes an integer column that has missing values as floats, such as 3.0.
    if (names[i].ends_with(".0")) names[i].resize(names[i].size() - 2);
  }
  return encode_class_names(names, options);
}

// Rejects a numeric column with a few typos, or with commas in its numbers, which would otherwise be read as
// class names.
void check_no_malformed_numbers(std::span<const std::string> cells, const LabelOptions& options) {
  const auto is_text = [](const std::string& cell) { return !is_missing(cell) && !parse_number(cell); };
  const auto has_commas = [](const std::string& cell) {
    return is_comma_number(cell) || is_grouped_number(cell);
  };
  const auto text = std::ranges::find_if(cells, is_text);
  if (text == cells.end()) return;
  std::vector<double> numbers;
  for (const std::string& cell : cells) {
    if (const std::optional<double> number = parse_number(cell)) numbers.push_back(*number);
  }
  const bool looks_like_regression =
      std::ssize(numbers) > 4 * std::ranges::count_if(cells, is_text) && are_regression_targets(numbers);
  require(options.kind ? options.kind != LabelKind::numbers : !looks_like_regression,
          "{} has the label {}, which is not a number", options.origin, quote_for_message(*text));
  require(
      options.kind ||
          !std::ranges::all_of(cells, [&](auto& cell) { return !is_text(cell) || has_commas(cell); }),
      "{} has the label {}, which is ambiguous; write a number like 1234.5, and multiple labels like 3;17",
      options.origin, quote_for_message(*text));
}

// Among two-letter codes such as EU and AS, NA is ambiguous: it may mean North America or Namibia.
void check_na_is_unambiguous(std::span<const std::string> cells, const LabelOptions& options) {
  const auto is_code_or_missing = [](const std::string& cell) {
    return is_missing(cell) ||
           (cell.size() == 2 && std::ranges::all_of(cell, [](char c) { return c >= 'A' && c <= 'Z'; }));
  };
  require(!options.no_label.empty() || !std::ranges::all_of(cells, is_code_or_missing) ||
              std::ranges::count(cells, "NA") == 0,
          "{} has NA among two-letter codes; specify {} if NA is a class, or {} if it marks unlabeled nodes",
          options.origin, "no-label"_option.with_value("none"), "no-label"_option.with_value("NA"));
}

// Clears the cells listed in `no_label`. Returns true if a cell such as NA remains, which would count as a
// missing value by default.
bool apply_no_label(std::vector<std::string>& cells, const LabelOptions& options) {
  if (options.no_label.empty()) return false;
  const bool none = options.no_label == std::vector<std::string>{"none"};
  for (std::string& cell : cells) {
    if (!none && std::ranges::count(options.no_label, cell) > 0) cell.clear();
  }
  return std::ranges::any_of(cells,
                             [](const std::string& cell) { return !cell.empty() && is_missing(cell); });
}

}  // namespace

Labels parse_text_labels(std::vector<std::string> cells, const LabelOptions& options) {
  if (options.kind == LabelKind::none) return {};
  for (std::string& cell : cells) cell = normalize_nfc(cell, options.origin);
  if (apply_no_label(cells, options)) {
    require(options.kind.value_or(LabelKind::classes) == LabelKind::classes,
            "{} has cells such as NA that {} does not list; such values are only valid as class names",
            options.origin, "no-label"_option);
    return encode_class_names(cells, options);
  }
  if (std::ranges::all_of(cells, is_missing)) return {};
  check_na_is_unambiguous(cells, options);
  if (const std::optional<std::vector<double>> values = parse_numeric_rows(cells)) {
    if (find_unique_values(*values).empty()) return {};
    const int64_t column_count = std::ssize(*values) / std::ssize(cells);
    const bool is_regression =
        options.kind ? options.kind == LabelKind::numbers : are_regression_targets(*values);
    const bool is_indicator_matrix =
        column_count > 1 && std::ranges::none_of(*values, [](double value) { return value > 1; });
    if (is_regression || is_indicator_matrix) return parse_numeric_labels(*values, column_count, options);
    if (column_count == 1 && options.kind != LabelKind::multilabel)
      return encode_numeric_class_names(cells, *values, options);
  }
  const bool is_multilabel =
      options.kind ? options.kind == LabelKind::multilabel : are_label_lists(cells, false);
  if (is_multilabel) return encode_label_lists(cells, options);
  check_no_malformed_numbers(cells, options);
  return !options.kind && are_label_lists(cells, true) ? encode_label_lists(cells, options)
                                                       : encode_class_names(cells, options);
}

Labels parse_label_columns(std::vector<std::string> cells, const std::vector<std::string>& columns,
                           const LabelOptions& options) {
  if (columns.size() == 1) {
    Labels labels = parse_text_labels(std::move(cells), options);
    if (labels.kind == LabelKind::numbers && labels.names.size() == 1) labels.names = columns;
    return labels;
  }
  apply_no_label(cells, options);
  std::vector<double> values;
  for (const std::string& cell : cells) {
    std::optional<double> number = is_missing(cell) ? kMissingLabel : parse_number(cell);
    if (!number) number = parse_bool(cell);
    if (!number)
      fail("{} has {}; multiple label columns must contain numbers or Booleans", options.origin,
           quote_for_message(cell));
    values.push_back(*number);
  }
  Labels labels = parse_numeric_labels(values, std::ssize(columns), options);
  if (labels.kind != LabelKind::none) labels.names = columns;
  return labels;
}

std::optional<std::pair<std::string, std::string>> find_similar_names(const std::vector<std::string>& names) {
  std::unordered_map<std::string, std::string_view> seen;
  for (const std::string& name : names) {
    std::string key = fold_case(trim(name));
    if (key.ends_with('.')) key.pop_back();
    const auto [other, is_new] = seen.emplace(key, name);
    if (!is_new) return std::pair(std::string(other->second), name);
  }
  return std::nullopt;
}

}  // namespace shardsage::ingest
