#include <shardsage/base/error.h>
#include <shardsage/ingest/encoders/lists.h>
#include <shardsage/ingest/labels/label_rows.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/attributes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/time_column.h>
#include <shardsage/io/cells.h>

#include <cmath>

namespace shardsage::ingest {
namespace {

void add_label_checks(const Labels& labels, const IdTable& values, std::vector<std::string>& notes) {
  if (labels.kind != LabelKind::classes) return;
  if (values.find("-1") >= 0 && std::ranges::count(labels.names, "-1") == 0) {
    notes.push_back(fmt::format("check the labels: -1 is taken as no label; with {} it is a class",
                                "no-label"_option.with_value("none")));
  }
  std::vector<std::string> words = labels.names;
  std::erase_if(words, [](const std::string& name) { return parse_number(name).has_value(); });
  if (words.size() == 1 && labels.names.size() > 2) {
    notes.push_back(
        fmt::format("check the labels: {} is the only word among numbers, and is a class; with {} it marks "
                    "unlabeled rows",
                    quote_for_message(words[0]), "no-label"_option.with_value(words[0])));
  }
}

}  // namespace

std::vector<int> AttributeColumns::list_columns() const {
  std::vector<int> columns = split.columns();
  columns.insert(columns.end(), labels.begin(), labels.end());
  if (time) columns.push_back(*time);
  return columns;
}

std::string AttributeColumns::describe(const Table& table) const {
  std::string roles;
  if (!labels.empty()) roles += ", label " + format_column_list(table, labels);
  if (!split.columns().empty()) roles += ", split " + format_column_list(table, split.columns());
  if (time) roles += ", time " + table.format_column_name(*time);
  return roles;
}

std::vector<int> choose_label_columns(const Table& table, const std::string& requested, OptionName option,
                                      bool detects_name) {
  if (requested.find_first_of(",*") != std::string::npos && !find_column(table, requested)) {
    const std::vector<std::string_view> patterns = split(requested, ",");
    return match_columns(table, {patterns.begin(), patterns.end()}, option);
  }
  // If the table has a column x, then y is a coordinate and not a label.
  const std::string_view names = !detects_name ? ""
                                 : requested.empty() && find_column(table, "x")
                                     ? " label labels class classes target "
                                     : kLabelColumnNames;
  const std::optional<int> column = choose_column(table, requested, option, names);
  return column ? std::vector{*column} : std::vector<int>();
}

void choose_time_column(const Table& table, const TableSchema& entry, const ReadContext& context,
                        const nlohmann::json& saved, const std::string& time_key,
                        std::vector<int> role_columns, AttributeColumns& columns, nlohmann::json& encoding) {
  const bool has_events = time_key != "time";
  const std::string requested = entry.time_column.empty() && context.has_saved_encoding()
                                    ? saved.value(time_key, "none")
                                    : entry.time_column;
  if (requested.empty()) {
    std::ranges::copy(columns.list_columns(), std::back_inserter(role_columns));
    // A column that the user has given another purpose is not the time.
    std::vector<std::string> named = entry.exclude_columns;
    std::ranges::copy_if(entry.feature_columns, std::back_inserter(named),
                         [](const std::string& name) { return name != "none"; });
    for (const auto& [name, type] : entry.column_types) named.push_back(name);
    for (const std::string& name : named) {
      if (const std::optional<int> column = find_column(table, name)) role_columns.push_back(*column);
    }
    const std::set<int> taken(role_columns.begin(), role_columns.end());
    columns.time =
        detect_time_column(table, filter_columns(table, [&](int column) { return !taken.contains(column); }),
                           has_events, entry.date_format);
  } else {
    columns.time = choose_column(table, requested, "time-column"_option);
  }
  if (!columns.time) return;
  // The format of the training data settles dates that are ambiguous in the new data.
  const std::string saved_format = saved.value(time_key + "-format", "");
  const bool is_saved_format_needed =
      entry.date_format.empty() && saved_format.size() > 1 && saved_format[1] != 'Y';
  columns.date_format =
      detect_date_format(table, *columns.time, is_saved_format_needed ? saved_format : entry.date_format);
  encoding[time_key] = get_column_reference(table, columns.time);
  encoding[time_key + "-format"] = columns.date_format;
  context.dataset.applicable_options.insert({"time-column", "date-format"});
}

void record_attribute_columns(const Table& table, const AttributeColumns& columns, TableSchema& entry) {
  const auto get_reference = [&](const std::vector<int>& indices) {
    return get_column_reference(table, indices.empty() ? std::nullopt : std::optional(indices[0]));
  };
  if (columns.labels.size() <= 1) entry.label_column = get_reference(columns.labels);
  if (!columns.split.are_masks()) entry.split_column = get_reference(columns.split.columns());
  entry.time_column = get_column_reference(table, columns.time);
}

AttributeReader::AttributeReader(const Table& table, AttributeColumns columns, int id_column,
                                 std::optional<LabelKind> label_kind, bool allows_missing_times)
    : table_(table),
      columns_(std::move(columns)),
      id_column_(id_column),
      label_kind_(label_kind),
      allows_missing_times_(allows_missing_times) {}

void AttributeReader::add(const RowBatch& rows) {
  for (int64_t row = 0; row < rows.size() && !columns_.split.columns().empty(); ++row)
    attributes_.splits.push_back(columns_.split.read(table_, rows, row, id_column_));
  if (columns_.time)
    read_times(table_, rows, *columns_.time, columns_.date_format, allows_missing_times_, attributes_.times);
  if (label_kind_ == LabelKind::none) return;
  const size_t column_count = columns_.labels.size();
  if (column_count == 1 && table_.first_batch.columns[columns_.labels[0]].type == ValueType::real) {
    const Column& column = rows.columns[columns_.labels[0]];
    require(column.is_numeric(), "{}: the label column has different types in its part files", table_.name);
    for (int64_t row = 0; row < rows.size(); ++row) label_numbers_.push_back(column.get_number(row));
    return;
  }
  const size_t first_cell = label_codes_.size();
  label_codes_.resize(first_cell + rows.size() * column_count);
  for (size_t i = 0; i < column_count; ++i) {
    const Column& column = rows.columns[columns_.labels[i]];
    const bool is_list = column.type == ValueType::list;
    const std::vector<InputIndex> codes = is_list ? std::vector<InputIndex>() : label_values_.add(column);
    for (int64_t row = 0; row < rows.size(); ++row)
      label_codes_[first_cell + row * column_count + i] =
          is_list ? label_values_.add(format_list(column, row)) : codes[row];
  }
}

Labels AttributeReader::parse_labels(const std::vector<std::string>& no_label,
                                     std::vector<std::string>& notes) const {
  // How labels are read depends on their frequencies only if there are more distinct values than this.
  constexpr int64_t kMaxValuesWithoutCounts = 32;
  LabelOptions options{fmt::format("{}, column {}", table_.name, format_column_list(table_, columns_.labels)),
                       label_kind_, no_label};
  std::vector<std::string> names;
  names.reserve(columns_.labels.size());
  for (const int column : columns_.labels) names.push_back(table_.columns[column]);
  const Column& sample = table_.first_batch.columns[columns_.labels[0]];
  if (!options.kind && sample.type == ValueType::list && sample.items->type == ValueType::text)
    options.kind = LabelKind::multilabel;
  if (!label_numbers_.empty() && no_label.empty() &&
      (options.kind ? options.kind == LabelKind::numbers : are_regression_targets(label_numbers_))) {
    Labels labels = parse_numeric_labels(label_numbers_, 1, options);
    if (labels.kind != LabelKind::none) labels.names = names;
    return labels;
  }
  IdTable number_values;
  const IdTable& values = label_numbers_.empty() ? label_values_ : number_values;
  const std::vector<InputIndex> number_codes =
      number_values.add(Column{.type = ValueType::real, .reals = label_numbers_});
  const std::vector<InputIndex>& codes = label_numbers_.empty() ? label_codes_ : number_codes;
  const bool parses_distinct_values = names.size() == 1 && values.size() <= kMaxValuesWithoutCounts;
  std::vector<std::string> cells;
  const int64_t cell_count = parses_distinct_values ? values.size() : std::ssize(codes);
  cells.reserve(cell_count);
  for (int64_t i = 0; i < cell_count; ++i)
    cells.emplace_back(values.names()[parses_distinct_values ? InputIndex(i) : codes[i]]);
  Labels labels = parse_label_columns(std::move(cells), names, options);
  if (no_label.empty()) add_label_checks(labels, values, notes);
  return parses_distinct_values ? select_label_rows(labels, codes) : labels;
}

Attributes AttributeReader::finish(const std::vector<std::string>& no_label, const ReadContext& context) && {
  if (!columns_.labels.empty()) context.dataset.applicable_options.insert("no-label");
  if (!label_codes_.empty() || !label_numbers_.empty())
    attributes_.labels = parse_labels(no_label, context.dataset.notes);
  return std::move(attributes_);
}

void reject_single_class(const Labels& labels, const Table& table, const std::vector<int>& columns) {
  if (labels.kind != LabelKind::classes || labels.names.size() != 1) return;
  fail(
      "{}, column {} has only one class, {}, so there is nothing to learn; an empty cell means unlabeled, so "
      "give the "
      "other rows a class, or specify {}",
      table.name, format_column_list(table, columns), quote_for_message(labels.names[0]),
      "label-column"_option.with_value("none"));
}

}  // namespace shardsage::ingest
