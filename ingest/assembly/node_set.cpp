#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/features.h>
#include <shardsage/ingest/arrays/label_array.h>
#include <shardsage/ingest/arrays/row_order.h>
#include <shardsage/ingest/assembly/node_set.h>
#include <shardsage/ingest/formats/json_lists.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/labels/label_rows.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/io/cells.h>

#include <numeric>

namespace shardsage::ingest {
namespace {

// Maps each node to its row in a file that covers only the first `row_count` nodes, or to -1.
std::vector<InputIndex> make_prefix_row_map(int64_t row_count, int64_t node_count) {
  std::vector<InputIndex> rows(node_count, -1);
  std::iota(rows.begin(), rows.begin() + row_count, 0);
  return rows;
}

// Returns the id as a row index, or -1 unless it is a canonical decimal integer below `row_count`.
InputIndex parse_row_index(std::string_view id, int64_t row_count) {
  const int64_t number = is_canonical_integer(id) ? parse_integer(id).value_or(-1) : -1;
  return number >= 0 && number < row_count ? number : -1;
}

// Whether the first `row_count` ids are 0 to row_count - 1, but not in that order.
bool are_shuffled_row_indices(const IdTable& ids, int64_t row_count) {
  bool is_in_order = true;
  for (InputIndex index = 0; index < row_count; ++index) {
    const InputIndex row = parse_row_index(ids.names()[index], row_count);
    if (row < 0) return false;
    is_in_order &= row == index;
  }
  return !is_in_order;
}

bool is_endpoint(std::span<const EndpointIds> endpoints, std::string_view id) {
  return std::ranges::any_of(endpoints, [&](const EndpointIds& side) { return side.ids.find(id) >= 0; });
}

// Fails if more than half of `id_count` ids are missing from `file`, and otherwise adds a note. `fallback`
// describes the values that the missing nodes get.
void report_missing_ids(Dataset& dataset, int64_t missing_count, int64_t id_count, std::string_view example,
                        const std::string& origin, const std::string& file, std::string_view fallback) {
  require(
      2 * missing_count <= id_count,
      "{} and {} don't match: {} of {} ids, such as {}, are missing from the second file; it must also list "
      "unlabeled nodes (or check {})",
      origin, file, missing_count, id_count, quote_for_message(example), "id-column"_option);
  add_note(dataset, "not in {}: {} id{}, such as {}; kept, with {}", file, missing_count,
           missing_count == 1 ? "" : "s", quote_for_message(example), fallback);
}

// A table without an id column is zero-based, so one-based ids would match each node to the wrong row.
void reject_one_based_ids(const NodeTable& table, int64_t row_count, const IdPredicate& is_id,
                          const std::string& origin) {
  require(!table.ids_are_row_indices || is_id("0") || !is_id(std::to_string(row_count)),
          "{} has {} rows and no id column, so its ids are zero-based, but the ids in {} are one-based; add "
          "an id column",
          table.name, row_count, origin);
}

}  // namespace

NodeSet::NodeSet(NodeSchema& node_entry, const ReadContext& context)
    : entry(node_entry), context_(context), saved_(context.get_saved_encoding("nodes", entry.name)) {
  if (!entry.file.empty() && get_file_type(entry.file.native()) != "content" &&
      get_file_type(entry.file.native()) != "json")
    reader_ = std::make_unique<NodeTableReader>(entry, saved_, context);
  require(reader_ || (entry.foreign_keys.empty() && entry.time_from.empty()),
          "the node type {} has foreign keys, but no table", entry.name);
}

void NodeSet::merge_notes_and_options(const NodeTable& table) const {
  std::ranges::copy(table.notes, std::back_inserter(context_.dataset.notes));
  context_.dataset.applicable_options.insert(table.applicable_options.begin(),
                                             table.applicable_options.end());
}

InputOptions NodeSet::get_label_options() const {
  return {.label_column = entry.label_column,
          .feature_columns = entry.feature_columns,
          .no_label = entry.no_label,
          .label_kind = context_.options().label_kind};
}

NodeTable NodeSet::read_keyed_features(const IdPredicate& is_known_id) {
  const nlohmann::json saved = saved_.value("features", nlohmann::json::object());
  if (get_file_type(entry.features.native()) == "json") {
    return read_json_features(
        context_.schema.open_file(entry.features),
        saved.contains("indices") ? std::optional<int64_t>(saved["indices"]) : std::nullopt);
  }
  NodeSchema table;
  table.file = entry.features;
  table.header = context_.options().nodes_header;
  table.delimiter = context_.options().delimiter;
  table.date_format = entry.date_format;
  table.label_column = table.split_column = table.time_column = "none";
  // Without a node table, the options that choose columns describe this one.
  if (entry.file.empty()) {
    table.exclude_columns = entry.exclude_columns;
    table.column_types = entry.column_types;
    context_.dataset.applicable_options.insert({"exclude-columns", "column-types"});
  }
  NodeTableReader reader(table, saved, context_);
  NodeTable keyed = reader.read_keys(
      [&](std::string_view id) { return is_known_id(id) || nodes.ids.find(id) >= 0; }, LabelDetection::none);
  reader.read_features(keyed, {});
  return keyed;
}

void NodeSet::read_rows(const IdPredicate& is_known_id, LabelDetection label_detection) {
  has_time_choice = !entry.time_column.empty() || context_.has_saved_encoding();
  if (reader_) {
    nodes = reader_->read_keys(is_known_id, entry.labels.empty() ? label_detection : LabelDetection::none);
    nodes.applicable_options = {"id-column",       "label-column", "feature-columns",
                                "exclude-columns", "column-types", "split-column"};
  } else if (!entry.file.empty()) {
    const auto read_file =
        get_file_type(entry.file.native()) == "json" ? read_json_labels : read_linqs_content;
    nodes = read_file(context_.schema.open_file(entry.file), get_label_options());
  }
  require(reader_ || saved_.value("columns", nlohmann::json()).empty(),
          "the model was trained on the columns of a node table, but the input has no node table");
  table_row_count = nodes.ids.size();
  merge_notes_and_options(nodes);
  if (entry.features.empty()) return;
  if (const ByteSource source = context_.schema.open_file(entry.features); is_matrix_file(source)) {
    matrix_ = read_feature_matrix(source);
    return;
  }
  keyed_features_ = read_keyed_features(is_known_id);
  merge_notes_and_options(*keyed_features_);
  nodes.encoding["features"] = keyed_features_->encoding;
}

const IdTable* NodeSet::get_listed_ids() const {
  if (!entry.file.empty()) return &nodes.ids;
  return keyed_features_ ? &keyed_features_->ids : nullptr;
}

// Returns the number of distinct nodes among the endpoints.
int64_t NodeSet::add_endpoints(std::span<EndpointIds> endpoints, bool may_take_ids) {
  if (may_take_ids && size() == 0 && endpoints.size() == 1 && endpoints[0].sides.empty()) {
    nodes.ids = std::exchange(endpoints[0].ids, {});
    return size();
  }
  std::vector<bool> is_endpoint_node;
  for (EndpointIds& side : endpoints) {
    if (side.sides.empty()) {
      side.indices = nodes.ids.add(side.ids.names());
    } else {
      for (InputIndex index = 0; index < side.ids.size(); ++index)
        side.indices.push_back((side.sides[index] & side.side_mask) != 0
                                   ? nodes.ids.add(side.ids.names()[index])
                                   : InputIndex(-1));
    }
    is_endpoint_node.resize(size());
    for (const InputIndex index : side.indices) {
      if (index >= 0) is_endpoint_node[index] = true;
    }
  }
  return std::ranges::count(is_endpoint_node, true);
}

void NodeSet::check_table_ids(std::span<const EndpointIds> endpoints, int64_t endpoint_count) const {
  if (table_row_count == 0 || endpoints.empty()) return;
  const std::string_view last_id = nodes.ids.names()[table_row_count - 1];
  require(!contains_word(" total totals grandtotal sum ", normalize_name(last_id)) ||
              is_endpoint(endpoints, last_id),
          "the last row of {}, {}, appears to hold totals rather than a node; remove it", nodes.name,
          quote_for_message(last_id));
  if (size() == table_row_count) return;
  reject_one_based_ids(
      nodes, table_row_count, [&](std::string_view id) { return is_endpoint(endpoints, id); },
      endpoints[0].origin);
  report_missing_ids(context_.dataset, size() - table_row_count, endpoint_count,
                     nodes.ids.names()[table_row_count], endpoints[0].origin, nodes.name,
                     "zero features and no label");
}

void NodeSet::join_keyed_features(const std::string& origin) {
  NodeTable keyed = std::move(*keyed_features_);
  reject_one_based_ids(
      keyed, keyed.ids.size(), [&](std::string_view id) { return nodes.ids.find(id) >= 0; }, origin);
  std::vector<InputIndex> rows(size());
  for (InputIndex index = 0; index < size(); ++index) rows[index] = keyed.ids.find(nodes.ids.names()[index]);
  if (keyed.ids_are_row_indices && keyed.ids.size() == table_row_count &&
      is_in_table_order(keyed.name, table_row_count)) {
    extra_features_ =
        select_feature_rows(std::move(keyed.features), make_prefix_row_map(table_row_count, size()));
    return;
  }
  if (const auto missing = std::ranges::find(rows, InputIndex(-1)); missing != rows.end()) {
    report_missing_ids(context_.dataset, std::ranges::count(rows, InputIndex(-1)), size(),
                       nodes.ids.names()[missing - rows.begin()], origin, keyed.name, "zero features");
  }
  // Ids that occur only in the feature file become isolated nodes.
  for (InputIndex row = 0; row < keyed.ids.size(); ++row) {
    if (nodes.ids.add(keyed.ids.names()[row]) == std::ssize(rows)) rows.push_back(row);
  }
  extra_features_ = select_feature_rows(std::move(keyed.features), std::move(rows));
}

// Whether the rows of a file without ids are those of the node table, rather than indexed by id.
bool NodeSet::is_in_table_order(const std::string& name, int64_t row_count) const {
  const std::string& choice = entry.feature_rows;
  context_.dataset.applicable_options.insert("feature-rows");
  require(choice.empty() || choice == "id" || (choice == "table" && !entry.file.empty()),
          "{} is {}; expected id or, with a node table, table", "feature-rows"_option,
          quote_for_message(choice));
  if (choice == "id" || entry.file.empty()) return false;
  bool ids_are_row_indices = true;
  for (InputIndex index = 0; index < table_row_count; ++index)
    ids_are_row_indices &= parse_row_index(nodes.ids.names()[index], row_count) >= 0;
  if (choice.empty() && ids_are_row_indices && table_row_count < row_count) return false;
  require(table_row_count == row_count, "{} has {} rows, but {} has {}", name, row_count, nodes.name,
          table_row_count);
  require(!choice.empty() || !are_shuffled_row_indices(nodes.ids, row_count),
          "the ids in {} are 0 to {} out of order, so the rows of {} could be in table order or in id order; "
          "specify {} or {}",
          nodes.name, table_row_count - 1, name, "feature-rows"_option.with_value("table"),
          "feature-rows"_option.with_value("id"));
  return true;
}

void NodeSet::join_arrays(std::span<EndpointIds> endpoints) {
  std::optional<NpyArray> labels;
  if (!entry.labels.empty()) labels.emplace(context_.schema.open_file(entry.labels));
  const std::string name = matrix_ ? matrix_->name : labels->name();
  array_row_count_ = matrix_ ? matrix_->row_count : labels->row_count();
  require(!labels || labels->row_count() == array_row_count_, "{} has {} rows, but {} has {}",
          entry.labels.string(), labels ? labels->row_count() : 0, name, array_row_count_);
  const bool is_positional = is_in_table_order(name, array_row_count_);
  if (matrix_) check_row_order(*matrix_, is_positional ? nodes.ids.names() : NodeNames());
  if (!is_positional) nodes.ids.add(make_sequential_ids(0, array_row_count_));
  const int64_t endpoint_count = add_endpoints(endpoints, /*may_take_ids=*/false);
  array_rows_ = make_prefix_row_map(array_row_count_, size());
  if (is_positional) check_table_ids(endpoints, endpoint_count);
  for (InputIndex index = 0; index < size() && !is_positional; ++index) {
    array_rows_[index] = parse_row_index(nodes.ids.names()[index], array_row_count_);
    if (array_rows_[index] >= 0) continue;
    fail(
        "the id {} is not a row of {}, whose rows are 0 to {}; list the id of each row in a node table and "
        "pass it as {}",
        quote_for_message(nodes.ids.names()[index]), name, array_row_count_ - 1, "nodes"_option);
  }
  add_note(
      context_.dataset, "{}: {}, {}", matrix_ ? "features" : "labels", name,
      is_positional ? "in the order of the rows of " + nodes.name : "where row i is the node with the id i");
  if (matrix_) extra_features_ = select_feature_rows(std::move(matrix_->features), array_rows_);
  if (labels)
    nodes.labels =
        select_label_rows(read_array_labels(*labels, get_label_options(), context_.dataset), array_rows_);
}

void NodeSet::read_split_file(const Path& file, Split split) {
  const auto assign = [&](InputIndex index) {
    require(nodes.splits[index] == Split::none || nodes.splits[index] == split,
            "{}: node {} is in two splits, {} and {}", file.string(),
            quote_for_message(nodes.ids.names()[index]), get_split_name(nodes.splits[index]),
            get_split_name(split));
    nodes.splits[index] = split;
  };
  const ByteSource source = context_.schema.open_file(file);
  const int64_t row_count = array_rows_.empty() ? size() : array_row_count_;
  if (is_npy(source) && (!array_rows_.empty() || is_mask_array(NpyArray(source), row_count))) {
    Dataset rows{.node_count = row_count};
    assign_split(rows, NpyArray(source), split, context_.options().split);
    require(!array_rows_.empty() || !are_shuffled_row_indices(nodes.ids, row_count),
            "the ids in {} are out of order, so the mask {} could be in table order or in id order; add it "
            "to the table as a column",
            nodes.name, source.name);
    for (InputIndex index = 0; index < size(); ++index) {
      const InputIndex row = array_rows_.empty() ? index : array_rows_[index];
      if (row >= 0 && rows.splits[row] == split) assign(index);
    }
    return;
  }
  Table table = open_parts(file, context_.schema.list_parts(file), {.header = false, .separators = "\t;,"});
  if (table.delimiter && table.first_batch.size() > 0 &&
      nodes.ids.find(table.first_batch.columns.back()[0]) < 0)
    table = open_parts(file, context_.schema.list_parts(file), {.header = true, .separators = "\t;,"});
  const std::vector<int> columns =
      filter_columns(table, [&](int column) { return !is_unnamed(table.columns[column]); });
  require(columns.size() == 1,
          "{} looks like a split, but is not a single column of node ids; make it one, or ignore it with {}",
          table.name, "split-column"_option.with_value("none"));
  for_each_batch(table, columns, [&](const RowBatch& rows) {
    for (int64_t row = 0; row < rows.size(); ++row) {
      const InputIndex index = nodes.ids.find(rows.columns[columns[0]][row]);
      if (index < 0) {
        fail("{}: the graph has no node {}", table.format_cell_location(rows.row_numbers[row], columns[0]),
             quote_for_message(rows.columns[columns[0]][row]));
      }
      assign(index);
    }
  });
}

void NodeSet::join(std::span<EndpointIds> endpoints, bool may_take_ids) {
  const std::string origin = endpoints.empty() ? nodes.name : endpoints[0].origin;
  const bool has_arrays = matrix_ || !entry.labels.empty();
  require(entry.labels.empty() || (!keyed_features_ && nodes.labels.kind == LabelKind::none),
          "the array {} cannot be combined with labels or features in a table", entry.labels.string());
  if (has_arrays) join_arrays(endpoints);
  const int64_t endpoint_count = has_arrays ? 0 : add_endpoints(endpoints, may_take_ids);
  check_equivalent_ids(nodes.ids, table_row_count > 0 ? fmt::format("{} and {}", origin, nodes.name) : origin,
                       context_.dataset.notes);
  if (!has_arrays) check_table_ids(endpoints, endpoint_count);
  if (keyed_features_) join_keyed_features(origin);
  for (size_t i = 0; i < kSplits.size(); ++i) {
    if (entry.split_files[i].empty()) continue;
    nodes.splits.resize(size());
    read_split_file(entry.split_files[i], kSplits[i]);
  }
}

Features NodeSet::read_features(const FitInput& input) {
  if (reader_) reader_->read_features(nodes, input);
  if (size() > table_row_count)
    nodes.features =
        select_feature_rows(std::move(nodes.features), make_prefix_row_map(table_row_count, size()));
  return concatenate_features(std::move(extra_features_), std::move(nodes.features), size());
}

}  // namespace shardsage::ingest
