#include <shardsage/base/parallel.h>
#include <shardsage/ingest/encoders/choose_encoder.h>
#include <shardsage/ingest/encoders/feature_encoder.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/split_columns.h>
#include <shardsage/ingest/tables/table_features.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {

std::string_view find_name_exclusion(const Table& table, int column, const std::vector<int>& label_columns) {
  const std::string& name = table.columns[column];
  const std::string normalized_name = normalize_name(name);
  if (is_unnamed(name) || contains_word(kIdColumnNames, normalized_name) ||
      contains_word(kRowIndexColumnNames, normalized_name))
    return "ids";
  if (is_split_name(name)) return "a split";
  // Another encoding of the label column, such as topic_code for the label topic, or topic for topic_id.
  const auto is_alias_of = [&](int label_column) {
    const std::string label = normalize_name(table.columns[label_column]);
    return std::ranges::any_of(
        std::array{"name", "code", "id", "idx", "index", "encoded", "num", "str", "text"},
        [&](const char* suffix) {
          return normalized_name == label + suffix || normalized_name + suffix == label;
        });
  };
  return is_label_name(name) ||
                 (table.has_header && label_columns.size() == 1 && is_alias_of(label_columns[0]))
             ? "labels"
             : "";
}

TableFeatures::TableFeatures(const Table& table, TableSchema& entry, FeatureSelection selection,
                             const ReadContext& context)
    : table_(table), entry_(entry), selection_(std::move(selection)), context_(context) {
  if (!selection_.saved_columns.is_null()) {
    for (const nlohmann::json& encoding : selection_.saved_columns)
      columns_.push_back(require_column(table, encoding.at("name").get<std::string>(),
                                        "the features that the model was trained on"));
    return;
  }
  select_columns();
  for (const int column : columns_) {
    const std::string& name = table.columns[column];
    profiles_.push_back({.counts_distinct_numbers = is_code_name(name) || may_be_id_name(name),
                         .dates = DateDetector(entry.date_format)});
  }
}

void TableFeatures::select_columns() {
  const std::set<int> role_columns(selection_.role_columns.begin(), selection_.role_columns.end());
  const auto match = [&](const std::vector<std::string>& patterns, OptionName option) {
    std::vector<int> columns = patterns == std::vector<std::string>{"none"}
                                   ? std::vector<int>()
                                   : match_columns(table_, patterns, option);
    std::erase_if(columns, [&](int column) {
      const auto names_column = [&](const std::string& name) { return find_column(table_, name) == column; };
      require(!role_columns.contains(column) || std::ranges::none_of(patterns, names_column),
              "{}: column {} is an id, the label, the split or the time, so it cannot be a feature ({})",
              table_.name, table_.format_column_name(column), option);
      return role_columns.contains(column);
    });
    return columns;
  };
  for (const auto& [pattern, type] : entry_.column_types) {
    for (const int column : match({pattern}, "column-types"_option))
      requested_encoders_[column] = parse_enum<EncoderKind>(type, "column-types"_option.str());
  }
  const std::vector<int> excluded_list = match(entry_.exclude_columns, "exclude-columns"_option);
  const std::set<int> excluded(excluded_list.begin(), excluded_list.end());
  columns_ = match(entry_.feature_columns, selection_.option);
  std::erase_if(columns_, [&](int column) { return excluded.contains(column); });
  const std::set<int> requested(columns_.begin(), columns_.end());
  for (const int column : table_.list_column_indices()) {
    if (role_columns.contains(column) || requested.contains(column)) continue;
    std::string reason;
    if (excluded.contains(column)) {
      reason = fmt::format("in {}", "exclude-columns"_option);
    } else if (!entry_.feature_columns.empty()) {
      reason = fmt::format("not in {}", selection_.option);
    } else if (!requested_encoders_.contains(column)) {
      reason = find_name_exclusion(table_, column, selection_.label_columns);
      if (reason.empty()) reason = selection_.default_exclusion;
    }
    require(reason.empty() || !requested_encoders_.contains(column) ||
                requested_encoders_[column] == EncoderKind::ignore,
            "{} has no effect on column {} of {}, which is {}", "column-types"_option,
            table_.format_column_name(column), table_.name, reason);
    (reason.empty() ? columns_ : excluded_columns_[reason]).push_back(column);
  }
}

void TableFeatures::add_to_profiles(const RowBatch& rows, std::span<const uint8_t> is_included) {
  is_profiled_ = true;
  parallel_tasks(std::ssize(profiles_), [&](int64_t i) { profiles_[i].add(rows, columns_[i], is_included); });
}

std::vector<ColumnEncoding> TableFeatures::fit_encodings() {
  const bool are_requested = !entry_.feature_columns.empty();
  std::vector<ColumnEncoding> encodings;
  const std::vector<int> candidates = std::exchange(columns_, {});
  for (size_t i = 0; i < candidates.size(); ++i) {
    const int column = candidates[i];
    const ColumnProfile& profile = profiles_[i];
    const bool has_requested_encoder = requested_encoders_.contains(column);
    const bool is_split = !are_requested && !has_requested_encoder &&
                          look_like_splits({profile.examples.begin(), profile.examples.end()});
    // A split that begins after the first batch was not detected with the other roles.
    require(!is_split || selection_.has_split_choice,
            "{}: column {} looks like a split; name it with {}, or specify {}", table_.name,
            table_.format_column_name(column), "split-column"_option,
            "split-column"_option.with_value("none"));
    const EncoderChoice choice = is_split ? EncoderChoice{EncoderKind::ignore, "a split"}
                                 : has_requested_encoder
                                     ? EncoderChoice{requested_encoders_[column], "its type is ignore"}
                                     : choose_encoder(table_, column, profile, are_requested);
    if (choice.kind == EncoderKind::ignore) {
      require(!are_requested || has_requested_encoder || profile.row_count == 0,
              "{}: column {} cannot be a feature ({})", table_.name, table_.format_column_name(column),
              choice.reason);
      excluded_columns_[std::string(choice.reason)].push_back(column);
      continue;
    }
    columns_.push_back(column);
    encodings.push_back(fit_encoding(table_, column, profile, choice.kind, !context_.options().fill_missing));
  }
  profiles_.clear();
  return encodings;
}

Features TableFeatures::encode(const FitInput& input, nlohmann::json& serialized) {
  const bool is_saved = !selection_.saved_columns.is_null();
  if (!is_profiled_ && !profiles_.empty()) {
    int64_t first_row = 0;
    for_each_batch(table_, columns_, [&](const RowBatch& rows) {
      add_to_profiles(rows, input.is_included.empty() ? input.is_included
                                                      : input.is_included.subspan(first_row, rows.size()));
      first_row += rows.size();
    });
  }
  std::vector<ColumnEncoding> encodings =
      is_saved ? selection_.saved_columns.get<std::vector<ColumnEncoding>>() : fit_encodings();
  for (const auto& [reason, columns] : excluded_columns_)
    add_note(context_.dataset, "excluded from the features: column {} ({})",
             format_column_list(table_, columns), reason);
  FeatureEncoder encoder(table_, columns_, std::move(encodings));
  if (!columns_.empty()) for_each_batch(table_, columns_, [&](const RowBatch& rows) { encoder.add(rows); });
  if (!is_saved) encoder.fit_categories(input);
  serialized = encoder.encodings();
  entry_.feature_columns.clear();
  entry_.exclude_columns.clear();
  entry_.column_types.clear();
  for (size_t i = 0; i < columns_.size(); ++i) {
    const EncoderKind kind = encoder.encodings()[i].kind;
    entry_.feature_columns.push_back(get_column_reference(table_, columns_[i]));
    entry_.column_types.emplace_back(entry_.feature_columns.back(), get_name(kind));
    context_.dataset.applicable_options.insert("fill-missing");
    if (kind == EncoderKind::timestamp) context_.dataset.applicable_options.insert("date-format");
  }
  if (columns_.empty()) entry_.feature_columns = {"none"};
  return encoder.finish({input.folds.begin(), input.folds.end()}, context_.dataset.notes);
}

}  // namespace shardsage::ingest
