#include <shardsage/base/error.h>
#include <shardsage/ingest/encoders/choose_encoder.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/ingest/tables/node_table.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {
namespace {

// A column of nearly unique strings holds display names and not classes, like the Label column that Gephi
// exports.
bool has_display_names(const Table& table, int column) {
  const ColumnProfile profile = profile_sample(table, column);
  const bool has_lists =
      std::ranges::any_of(profile.examples, [](const std::string& cell) { return cell.starts_with('['); }) ||
      choose_encoder(table, column, profile, false).kind == EncoderKind::multi_category;
  return profile.value_count > 20 && !profile.is_numeric() && !profile.is_vector() && !has_lists &&
         10 * profile.distinct.estimate() > 8 * profile.value_count;
}

}  // namespace

NodeTableReader::NodeTableReader(NodeSchema& entry, nlohmann::json saved, const ReadContext& context)
    : entry_(entry),
      saved_(std::move(saved)),
      context_(context),
      table_(context.open_table(entry, "nodes-header"_option, {entry.id_column})) {
  require(table_.first_batch.size() > 0, "{} has no rows", table_.name);
}

// If no column name identifies the label, it is the only usable column, unless that appears to be a feature.
std::optional<int> NodeTableReader::find_only_usable_column(const std::vector<int>& role_columns) const {
  std::optional<int> usable;
  ColumnProfile usable_profile;
  for (const int column : table_.list_column_indices()) {
    if (std::ranges::count(role_columns, column) > 0 || !find_name_exclusion(table_, column, {}).empty() ||
        is_id_name(table_.columns[column]))
      continue;
    ColumnProfile profile = profile_sample(table_, column);
    const EncoderKind kind = choose_encoder(table_, column, profile, false).kind;
    const bool may_have_later_values = profile.value_count == 0 && !table_.is_single_batch;
    if ((kind == EncoderKind::ignore && !may_have_later_values) || kind == EncoderKind::timestamp ||
        kind == EncoderKind::text)
      continue;
    if (usable) return std::nullopt;
    usable = column;
    usable_profile = std::move(profile);
  }
  const std::string file_name = normalize_name(Path(table_.name).filename().string());
  const bool is_label_file =
      file_name.find("label") != file_name.npos || file_name.find("target") != file_name.npos;
  const bool is_label =
      is_label_file || !entry_.features.empty() || !table_.has_header || !usable_profile.is_numeric();
  return is_label && (!usable_profile.is_vector() || is_label_file) ? usable : std::nullopt;
}

void NodeTableReader::choose_labels(LabelDetection detection, std::vector<int> role_columns) {
  const std::string requested = resolve_column_option(saved_, "label", entry_.label_column, table_);
  // Prediction input for a trained model does not need labels.
  if (context_.has_saved_encoding() && !find_column(table_, requested)) return;
  columns_.labels =
      choose_label_columns(table_, requested, "label-column"_option, detection != LabelDetection::none);
  const bool is_id = std::ranges::count(columns_.labels, id_column_) > 0;
  require(requested.empty() || !is_id, "{}: column {} cannot be both id and label; name the ids with {}",
          table_.name, quote_for_message(requested), "id-column"_option);
  if (!requested.empty()) return;
  if (!columns_.labels.empty() && (is_id || has_display_names(table_, columns_.labels[0])))
    columns_.labels.clear();
  // A link task has no use for a label, so the only usable column is then a feature.
  if (!columns_.labels.empty() || detection != LabelDetection::by_name_or_elimination ||
      !entry_.feature_columns.empty() || context_.options().label_kind == LabelKind::none)
    return;
  std::vector<std::string> named = entry_.exclude_columns;
  for (const auto& [name, type] : entry_.column_types) named.push_back(name);
  std::ranges::copy(match_columns(table_, named, "exclude-columns"_option), std::back_inserter(role_columns));
  if (const std::optional<int> column = find_only_usable_column(role_columns)) columns_.labels = {*column};
  is_label_inferred_ = !columns_.labels.empty();
}

NodeTable NodeTableReader::read_keys(const IdPredicate& is_known_id, LabelDetection label_detection) {
  NodeTable nodes{.name = table_.name};
  id_column_ =
      choose_id_column(table_, resolve_column_option(saved_, "id", entry_.id_column, table_), is_known_id);
  std::vector<int> key_columns;
  for (const auto& [name, type] : entry_.foreign_keys) {
    key_columns.push_back(require_column(table_, name, "foreign-keys"));
    nodes.foreign_keys.push_back({.column = table_.columns[key_columns.back()]});
  }
  if (id_column_) key_columns.push_back(*id_column_);
  const auto list_role_columns = [&] {
    std::vector<int> columns = columns_.list_columns();
    columns.insert(columns.end(), key_columns.begin(), key_columns.end());
    return columns;
  };
  // Only a table that may have labels has a split.
  const bool has_split_choice = !entry_.split_column.empty();
  if (has_split_choice || label_detection != LabelDetection::none || !entry_.label_column.empty())
    columns_.split = SplitColumns(table_, entry_.split_column, context_.options().split);
  require(entry_.time_from.empty() || entry_.time_column.empty() || entry_.time_column == "none",
          "{} has both time-column and time-from", table_.name);
  if (entry_.time_from.empty())
    choose_time_column(table_, entry_, context_, saved_, "time", key_columns, columns_, nodes.encoding);
  choose_labels(label_detection, list_role_columns());
  features_.emplace(
      table_, entry_,
      FeatureSelection{.role_columns = list_role_columns(),
                       .label_columns = columns_.labels,
                       .default_exclusion = entry_.features.empty() ? "" : "the features are in another file",
                       .has_split_choice =
                           has_split_choice || !columns_.split.columns().empty() || columns_.labels.empty(),
                       .saved_columns = context_.has_saved_encoding()
                                            ? saved_.value("columns", nlohmann::json::array())
                                            : nullptr},
      context_);

  const bool profiles_all_rows = !columns_.time && entry_.time_from.empty() && !context_.has_saved_encoding();
  std::vector<int> read_columns = list_role_columns();
  read_columns.push_back(id_column_.value_or(0));
  if (profiles_all_rows) std::ranges::copy(features_->columns(), std::back_inserter(read_columns));
  AttributeReader attribute_reader(table_, columns_, id_column_.value_or(0), context_.options().label_kind,
                                   /*allows_missing_times=*/true);
  for_each_batch(table_, read_columns, [&](const RowBatch& rows) {
    add_row_ids(table_, rows, id_column_.value_or(-1), nodes.ids);
    attribute_reader.add(rows);
    for (size_t i = 0; i < nodes.foreign_keys.size(); ++i) {
      ForeignKey& key = nodes.foreign_keys[i];
      std::ranges::copy(key.values.add(rows.columns[key_columns[i]]), std::back_inserter(key.codes));
    }
    if (profiles_all_rows) features_->add_to_profiles(rows);
  });
  row_count_ = nodes.ids.size();
  respell_float_ids(nodes.ids);
  require(nodes.ids.size() == row_count_,
          "{} has rows whose ids are the same integer in two spellings, such as 7 and 7.0", table_.name);
  Attributes attributes = std::move(attribute_reader).finish(entry_.no_label, context_);
  // A constant column is not a label, unless its name or the user says so.
  if (is_label_inferred_ && attributes.labels.kind == LabelKind::classes &&
      attributes.labels.names.size() == 1) {
    attributes.labels = {};
    columns_.labels.clear();
  }
  reject_single_class(attributes.labels, table_, columns_.labels);
  nodes.labels = std::move(attributes.labels);
  nodes.splits = std::move(attributes.splits);
  nodes.times = std::move(attributes.times);
  record_roles(nodes, label_detection == LabelDetection::by_name_or_elimination);
  return nodes;
}

void NodeTableReader::record_roles(NodeTable& nodes, bool detects_labels) {
  nodes.ids_are_row_indices = !id_column_;
  nodes.has_string_ids =
      id_column_ && !table_.delimiter && table_.first_batch.columns[*id_column_].type == ValueType::text;
  if (id_column_) nodes.encoding["id"] = table_.columns[*id_column_];
  if (columns_.labels.size() == 1) nodes.encoding["label"] = table_.columns[columns_.labels[0]];
  std::string roles = id_column_ ? "id " + table_.format_column_name(*id_column_)
                                 : "no id column (ids are 0-based row indices)";
  if (detects_labels && columns_.labels.empty() && entry_.label_column.empty() &&
      !context_.has_saved_encoding())
    roles += fmt::format(", no label (see {})", "label-column"_option);
  add_note(context_.dataset, "nodes: {} rows of {} ({}); columns: {}{}", row_count_, table_.name,
           table_.format, roles, columns_.describe(table_));
  entry_.id_column = get_column_reference(table_, id_column_);
  record_attribute_columns(table_, columns_, entry_);
}

void NodeTableReader::read_features(NodeTable& nodes, FitInput input) {
  std::vector<uint8_t> folds(row_count_);
  for (InputIndex row = 0; row < row_count_; ++row) folds[row] = compute_fold(nodes.ids.names()[row]);
  input.folds = folds;
  nodes.features = features_->encode(input, nodes.encoding["columns"]);
}

}  // namespace shardsage::ingest
