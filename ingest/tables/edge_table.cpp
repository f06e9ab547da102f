#include <shardsage/base/error.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/formats/unsupported.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/edge_spool.h>
#include <shardsage/ingest/tables/edge_table.h>
#include <shardsage/ingest/tables/endpoint_columns.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/compression.h>

#include <cmath>

namespace shardsage::ingest {
namespace {

bool is_matrix_market(const ByteSource& source) {
  return get_file_type(source.name) == "mtx" ||
         read_prefix(open_decompressed(source), 14) == "%%MatrixMarket";
}

bool is_metis(const ByteSource& source) {
  return get_file_type(source.name) == "graph" || get_file_type(source.name) == "metis";
}

std::vector<float> read_weight_column(const Table& table, const RowBatch& rows, int column) {
  const Column& values = rows.columns[column];
  std::vector<float> weights(rows.size());
  for (int64_t row = 0; row < rows.size(); ++row) {
    const double weight =
        values.is_numeric() ? values.get_number(row) : parse_number(values[row]).value_or(NAN);
    if (!(std::abs(weight) <= std::numeric_limits<float>::max())) {
      fail("{}: the weight {} is not a finite number",
           table.format_cell_location(rows.row_numbers[row], column), quote_for_message(values[row]));
    }
    weights[row] = static_cast<float>(weight);
  }
  return weights;
}

template <class Value>
std::vector<Value> interleave(const std::vector<Value>& sources, const std::vector<Value>& destinations) {
  std::vector<Value> values(2 * sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    values[2 * i] = sources[i];
    values[2 * i + 1] = destinations[i];
  }
  return values;
}

// Returns the indices of source, destination, source and so on.
std::vector<InputIndex> add_endpoint_ids(const Table& table, const RowBatch& rows,
                                         const std::array<int, 2>& endpoints, IdTable& ids) {
  const Column& sources = rows.columns[endpoints[0]];
  const Column& destinations = rows.columns[endpoints[1]];
  const auto has_only_integers = [](const Column& column) {
    return column.type == ValueType::integer && column.nulls.empty();
  };
  std::vector<InputIndex> indices(2 * rows.size());
  if (has_only_integers(sources) && has_only_integers(destinations)) {
    ids.add(interleave(sources.integers, destinations.integers), indices);
  } else {
    ids.add(interleave(sources.text(), destinations.text()), indices);
  }
  if (const InputIndex empty_index = ids.find(""); empty_index >= 0) {
    const int64_t i = std::ranges::find(indices, empty_index) - indices.begin();
    fail("{}: the id is empty", table.format_cell_location(rows.row_numbers[i / 2], endpoints[i % 2]));
  }
  return indices;
}

// Ids such as URLs and coordinates contain commas, so a list of them that is separated by spaces also parses
// as CSV.
void reject_ambiguous_delimiter(const Table& table, const Schema& schema, const Path& file) {
  if (table.has_header || table.delimiter == ' ' || table.columns.size() < 3 ||
      do_columns_share_values(table))
    return;
  bool fits_spaces = false;
  try {
    const Table alternative = open_parts(file, schema.list_parts(file), {.header = false, .separators = " "});
    fits_spaces = do_columns_share_values(alternative);
  } catch (const Error&) {
    return;  // The rows have different numbers of spaces.
  }
  require(!fits_spaces, "{} could be separated by {:?} or by spaces; specify {}, for example {}", table.name,
          *table.delimiter, "delimiter"_option, "delimiter"_option.with_value("space"));
}

}  // namespace

EdgeList remap_endpoints(EdgeList edges, std::array<std::vector<InputIndex>, 2> mappings) {
  if (mappings[0].empty() && mappings[1].empty()) return edges;
  edges.read = [read = std::move(edges.read), shared = std::make_shared<decltype(mappings)>(
                                                  std::move(mappings))](int64_t begin, const EdgeRange& out) {
    read(begin, out);
    for (const int side : {0, 1}) {
      const std::vector<InputIndex>& mapping = (*shared)[side];
      if (mapping.empty()) continue;
      for (InputIndex& endpoint : side == 0 ? out.sources : out.destinations) endpoint = mapping[endpoint];
    }
  };
  return edges;
}

EdgeTable::EdgeTable(EdgeSchema& edge_entry, const ReadContext& context)
    : entry(edge_entry), saved(context.get_saved_encoding("edges", entry.name)), context_(context) {
  has_requested_endpoints = !entry.endpoint_columns[0].empty() || !entry.endpoint_columns[1].empty();
  const ByteSource source = context.schema.open_file(entry.file);
  if (is_metis(source)) reject_unsupported_format(open_decompressed(source));
  if (is_matrix_market(source) || is_metis(source)) return;
  if (get_file_type(source.name) == "cites" && !has_requested_endpoints) {
    // LINQS lists the cited paper first.
    entry.endpoint_columns = {"2", "1"};
    if (entry.header.empty()) entry.header = "no";
  }
  requested_ = entry;
  open_table();
}

void EdgeTable::open_table() {
  table = context_.open_table(entry, "edges-header"_option,
                              {entry.endpoint_columns[0], entry.endpoint_columns[1], entry.weight_column});
  require(table->first_batch.size() > 0 || table->has_header, "{} has no rows", table->name);
  if (requested_.delimiter.empty() && table->delimiter && !has_requested_endpoints)
    reject_ambiguous_delimiter(*table, context_.schema, entry.file);
}

std::vector<int> EdgeTable::list_role_columns() const {
  std::vector<int> columns = columns_.list_columns();
  for (const std::optional<int> column :
       {std::optional(endpoints[0]), std::optional(endpoints[1]), weight_column_, type_column_}) {
    if (column) columns.push_back(*column);
  }
  return columns;
}

// Pairs that are labeled as non-edges must not become edges without a question.
void EdgeTable::reject_unnamed_labels() const {
  const std::vector<int> used = list_role_columns();
  for (const int column : table->list_column_indices()) {
    if (!contains_word(kLabelColumnNames, normalize_name(table->columns[column])) ||
        std::ranges::count(used, column) > 0)
      continue;
    const auto is_binary = [](std::string_view cell) { return parse_bool(cell) || cell == "-1"; };
    const Cells cells = get_sample_cells(*table, column);
    require(cells.empty() || !std::ranges::all_of(cells, is_binary),
            "{}: column {} may mark pairs that are not edges; to predict it specify {}, and to use every row "
            "as an edge specify {}",
            table->name, table->format_column_name(column),
            "edge-label-column"_option.with_value(table->columns[column]),
            "edge-label-column"_option.with_value("none"));
  }
}

void EdgeTable::choose_columns() {
  const auto resolve = [&](const char* role, const std::string& requested) {
    return resolve_column_option(saved, role, requested, *table);
  };
  endpoints = choose_endpoint_columns(
      *table, {resolve("src", entry.endpoint_columns[0]), resolve("dst", entry.endpoint_columns[1])});
  weight_column_ = choose_column(*table, resolve("weight", entry.weight_column), "weight-column"_option,
                                 kWeightColumnNames);
  type_column_ =
      choose_column(*table, entry.type_column.empty() ? saved.value("edge-type", "") : entry.type_column,
                    "edge-type-column"_option);
  columns_.labels = choose_label_columns(*table, resolve("edge-label", entry.label_column),
                                         "edge-label-column"_option, false);
  const bool has_node_files = std::ranges::any_of(context_.schema.nodes, [](const NodeSchema& node) {
    return !node.file.empty() || !node.labels.empty();
  });
  columns_.split = SplitColumns(*table, entry.split_column, has_node_files ? 0 : context_.options().split);
  choose_time_column(*table, entry, context_, saved, "edge-time", list_role_columns(), columns_, encoding);
  if (entry.label_column.empty() && !context_.has_saved_encoding() &&
      (!has_node_files || context_.options().label_kind == LabelKind::none))
    reject_unnamed_labels();
  if (context_.has_saved_encoding() ? !saved.contains("edge-columns")
                                    : entry.feature_columns.empty() && entry.column_types.empty())
    return;
  // The label and the weight of other edges may be features. An edge's own are hidden from its prediction.
  std::vector<int> role_columns = columns_.split.columns();
  role_columns.insert(role_columns.end(), endpoints.begin(), endpoints.end());
  features_.emplace(
      *table, entry,
      FeatureSelection{.role_columns = role_columns,
                       .default_exclusion = fmt::format("not in {}", "edge-feature-columns"_option),
                       .has_split_choice = true,
                       .option = "edge-feature-columns"_option,
                       .saved_columns = saved.value("edge-columns", nlohmann::json())},
      context_);
}

void EdgeTable::read_rows() {
  ids = {};
  sides.clear();
  type_names = {};
  type_indices.clear();
  // Earlier edges' labels are inputs too, so they are read for prediction as well.
  const std::optional<LabelKind> label_kind = context_.options().label_kind;
  AttributeReader attribute_reader(*table, columns_, endpoints[0],
                                   label_kind == LabelKind::none ? std::nullopt : label_kind,
                                   /*allows_missing_times=*/false);
  EdgeSpool spool;
  for_each_batch(*table, list_role_columns(), [&](const RowBatch& rows) {
    const std::vector<InputIndex> indices = add_endpoint_ids(*table, rows, endpoints, ids);
    sides.resize(ids.size());
    for (size_t i = 0; i < indices.size(); i += 2) {
      sides[indices[i]] |= kSourceSide;
      sides[indices[i + 1]] |= kDestinationSide;
    }
    spool.add(indices,
              weight_column_ ? read_weight_column(*table, rows, *weight_column_) : std::vector<float>());
    attribute_reader.add(rows);
    if (type_column_)
      std::ranges::copy(type_names.add(rows.columns[*type_column_]), std::back_inserter(type_indices));
  });
  edges = spool.finish(table->name, ids.size());
  attributes = std::move(attribute_reader).finish(entry.no_label, context_);
  if (!context_.has_saved_encoding()) reject_single_class(attributes.labels, *table, columns_.labels);
  const std::vector<InputIndex> respelled = respell_float_ids(ids);
  if (respelled.empty()) return;
  edges = remap_endpoints(edges, {respelled, respelled});
  const std::vector<uint8_t> old_sides = std::exchange(sides, std::vector<uint8_t>(ids.size()));
  for (size_t i = 0; i < respelled.size(); ++i) sides[respelled[i]] |= old_sides[i];
}

// Whether the first row is the node count and the edge count of the rows below it.
bool EdgeTable::has_size_line() const {
  constexpr int64_t kMinEdgeCount = 4;
  const RowBatch& rows = table->first_batch;
  if (table->has_header || !table->delimiter || !entry.skip_rows.empty() || !table->part_names.empty() ||
      table->columns.size() > 3 || edges.count <= kMinEdgeCount)
    return false;
  const int64_t node_count = parse_integer(rows.columns[0][0]).value_or(-1);
  const auto is_edge_count = [&](const Column& column) {
    return parse_integer(column[0]) == edges.count - 1;
  };
  // The line's own two numbers are among the ids, and the graph may have nodes without edges.
  return std::any_of(rows.columns.begin() + 1, rows.columns.end(), is_edge_count) &&
         node_count >= ids.size() - 2 &&
         (ids.find(std::to_string(node_count + 1)) < 0 || node_count + 1 == edges.count - 1) &&
         node_count <= 2 * ids.size();
}

void EdgeTable::record_columns() {
  Dataset& dataset = context_.dataset;
  std::string roles = fmt::format("source {}, destination {}", table->format_column_name(endpoints[0]),
                                  table->format_column_name(endpoints[1]));
  for (const int side : {0, 1}) {
    entry.endpoint_columns[side] = get_column_reference(*table, endpoints[side]);
    encoding[side == 0 ? "src" : "dst"] = table->columns[endpoints[side]];
    has_string_ids[side] =
        !table->delimiter && table->first_batch.columns[endpoints[side]].type == ValueType::text;
  }
  entry.weight_column = get_column_reference(*table, weight_column_);
  if (weight_column_) {
    roles += ", weight " + table->format_column_name(*weight_column_);
    encoding["weight"] = table->columns[*weight_column_];
  }
  if (type_column_) {
    roles += ", type " + table->format_column_name(*type_column_);
    encoding["edge-type"] = entry.type_column = get_column_reference(*table, type_column_);
  }
  if (columns_.labels.size() == 1) encoding["edge-label"] = table->columns[columns_.labels[0]];
  record_attribute_columns(*table, columns_, entry);
  add_note(dataset, "edges: {} rows of {} ({}); columns: {}{}", edges.count, table->name, table->format,
           roles, columns_.describe(*table));
  dataset.applicable_options.insert({"src-column", "dst-column", "weight-column", "split-column",
                                     "edge-type-column", "edge-label-column", "edge-feature-columns"});
  std::vector<int> used = list_role_columns();
  if (features_) std::ranges::copy(features_->columns(), std::back_inserter(used));
  const std::set<int> used_set(used.begin(), used.end());
  const std::vector<int> unused =
      filter_columns(*table, [&](int column) { return !used_set.contains(column); });
  if (unused.empty()) return;
  add_note(dataset, "ignored in the edge table: column {} (see {}, {} and {})",
           format_column_list(*table, unused), "weight-column"_option, "edge-feature-columns"_option,
           "time-column"_option);
}

void EdgeTable::read() {
  if (!table) {
    const ByteSource source = context_.schema.open_file(entry.file);
    Dataset graph = is_matrix_market(source) ? read_matrix_market(source, context_.options().directed)
                                             : read_metis(source);
    ids = IdTable(std::move(graph.names));
    sides.assign(ids.size(), kSourceSide | kDestinationSide);
    edges = std::move(graph.edges);
    if (entry.weight_column == "none") edges.weighted = false;
    std::ranges::copy(graph.notes, std::back_inserter(context_.dataset.notes));
    return;
  }
  choose_columns();
  read_rows();
  if (has_size_line()) {
    entry.skip_rows = std::to_string(table->first_batch.row_numbers[0]);
    add_note(context_.dataset,
             "check {}: row {} holds the numbers of nodes and edges, and is skipped; with {} it is an edge",
             table->name, entry.skip_rows, "skip-rows"_option.with_value("0"));
    open_table();
    read_rows();
  }
  record_columns();
}

Features EdgeTable::read_features(std::span<const uint8_t> is_included) {
  return features_ ? features_->encode({.is_included = is_included}, encoding["edge-columns"]) : Features();
}

}  // namespace shardsage::ingest
