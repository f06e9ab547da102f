#include <shardsage/ingest/arrays/label_array.h>
#include <shardsage/ingest/arrays/row_order.h>
#include <shardsage/ingest/formats/array_graph.h>
#include <shardsage/ingest/formats/json_lists.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/id_table.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/unicode.h>

namespace shardsage::ingest {
namespace {

// Infers the node count from the largest endpoint id. Used if no other array determines it.
int64_t infer_node_count_from_edges(const ArrayGraph& graph) {
  std::vector<NpyArray> edge_arrays;
  if (graph.edges) edge_arrays.push_back(*graph.edges);
  for (const auto& [split, edges] : graph.edge_splits) edge_arrays.push_back(edges);
  for (const auto& [split, edges] : graph.negative_edges) edge_arrays.push_back(edges);
  int64_t entry_count = 0;
  for (const NpyArray& endpoints : edge_arrays) entry_count += endpoints.size();
  int64_t node_count = 0;
  for (const NpyArray& endpoints : edge_arrays) {
    node_count = std::max(node_count, compute_id_bound(endpoints));
    require(node_count <= compute_max_node_count(entry_count),
            "{} has node id {}, but ids are row indices in this layout, and with {} edges the maximum is {}; "
            "read non-contiguous ids with {}",
            endpoints.name(), node_count - 1, entry_count / 2, compute_max_node_count(entry_count) - 1,
            "edges"_option);
  }
  return node_count;
}

int64_t count_nodes(const ArrayGraph& graph) {
  std::vector<std::pair<std::string, int64_t>> counts;
  if (graph.node_count) counts.emplace_back("the graph", *graph.node_count);
  if (graph.features) counts.emplace_back(graph.features->name, graph.features->row_count);
  for (const auto& array : {graph.labels, graph.node_names}) {
    if (!array) continue;
    check_node_count(array->name(), array->row_count(), array->size());
    counts.emplace_back(array->name(), array->row_count());
  }
  for (const auto& [name, row_count] : counts) {
    require(row_count == counts[0].second, "{} has {} rows, but {} has {}: both must have one row per node",
            name, row_count, counts[0].first, counts[0].second);
  }
  return counts.empty() ? infer_node_count_from_edges(graph) : counts[0].second;
}

void assign_node_names(const NpyArray& array, Dataset& dataset) {
  require(array.column_count() == 1, "{} has shape {}; node ids must be a 1-D array", array.name(),
          array.format_shape());
  IdTable ids;
  for (const std::string& id : array.read_strings()) ids.add(id);
  if (ids.size() == dataset.node_count) {
    dataset.names = std::move(ids).release_names();
  } else {
    add_note(dataset, "ignored: {}, which contains duplicate names; row indices are used as node ids",
             array.name());
  }
}

void assign_class_names(const NpyArray& array, Dataset& dataset) {
  const std::vector<std::string> names = array.read_strings();
  std::vector<std::string> renamed;
  for (const std::string& class_id : dataset.labels.names) {
    const int64_t index = parse_integer(class_id).value_or(-1);
    if (index < 0 || index >= std::ssize(names))
      return add_note(dataset, "ignored: {}, which does not name every class", array.name());
    renamed.push_back(normalize_nfc(names[index], array.name()));
  }
  dataset.labels.names = std::move(renamed);
}

void apply_file_overrides(const InputOptions& options, ArrayGraph& graph) {
  const bool has_json_labels = get_file_type(options.nodes.string()) == "json";
  if (has_json_labels) graph.json_labels = open_file_source(options.nodes);
  require(options.nodes.empty() || has_json_labels,
          "{} requires an edge table, or {} without {}; it cannot be combined with {}", "nodes"_option,
          "edges"_option, "DATA"_option, graph.layout);
  if (!options.features.empty()) graph.features = read_feature_matrix(open_file_source(options.features));
  if (options.edges.empty()) return;
  graph.edges = NpyArray(open_file_source(options.edges));
  graph.edges_in_pairs = false;
  graph.weights.reset();
  graph.edge_splits.clear();
  graph.negative_edges.clear();
}

void assign_array_splits(const ArrayGraph& graph, const InputOptions& options, Dataset& dataset) {
  for (const auto& [split, nodes] : graph.splits) assign_split(dataset, nodes, split, options.split);
  std::vector<std::pair<Split, EdgeList>> edges_by_split;
  edges_by_split.reserve(graph.edge_splits.size());
  for (const auto& [split, edges] : graph.edge_splits)
    edges_by_split.emplace_back(split, make_edge_list(edges, dataset.node_count));
  if (!edges_by_split.empty()) assign_edge_splits(dataset, edges_by_split);
  for (const auto& [split, array] : graph.negative_edges) {
    require(graph.edge_splits.contains(split), "{} requires the positive edges of its split, in {}_edges.npy",
            array.name(), get_split_name(split));
    const EdgeList edges = make_edge_list(array, dataset.node_count);
    NegativeEdges& negatives =
        split == Split::valid ? dataset.valid_negative_edges : dataset.test_negative_edges;
    negatives.sources.resize(edges.count);
    negatives.destinations.resize(edges.count);
    edges.read(0, {negatives.sources, negatives.destinations});
    add_note(dataset, "negative edges: {} in {}", edges.count, array.name());
  }
}

}  // namespace

bool are_ids_row_indices(const NpyArray& ends) {
  return compute_id_bound(ends) <= compute_max_node_count(ends.size());
}

Dataset assemble_dataset(ArrayGraph graph, const InputOptions& options) {
  apply_file_overrides(options, graph);
  Dataset dataset{
      .node_count = count_nodes(graph), .directed = options.directed, .edges = concatenate_edge_lists({})};
  add_note(dataset, "layout: {}", graph.layout);
  if (graph.json_labels) graph.labels = read_json_label_array(*graph.json_labels, dataset.node_count);
  if (options.label_column == "none") graph.labels.reset();
  if (options.feature_columns == std::vector<std::string>{"none"} && options.features.empty())
    graph.features.reset();
  // Node ids are row indices here, so the `feature_rows` values "id" and "table" are equivalent.
  if (!options.features.empty()) dataset.applicable_options.insert("feature-rows");
  if (graph.edges)
    dataset.edges =
        (graph.edges_in_pairs ? make_edge_list_from_pairs : make_edge_list)(*graph.edges, dataset.node_count);
  if (graph.weights && options.weight_column != "none")
    dataset.edges = attach_edge_weights(dataset.edges, *graph.weights);
  if (graph.labels) dataset.labels = read_array_labels(*graph.labels, options, dataset);
  if (graph.node_names) assign_node_names(*graph.node_names, dataset);
  if (graph.features) {
    check_row_order(*graph.features, dataset.names);
    dataset.features = std::move(graph.features->features);
  }
  if (graph.class_names && graph.labels) assign_class_names(*graph.class_names, dataset);
  if (options.split_column != "none") assign_array_splits(graph, options, dataset);
  if (graph.node_times) dataset.node_times = read_time_array(*graph.node_times, dataset.node_count);
  if (graph.edge_columns) assign_edge_columns({*graph.edge_columns}, dataset);
  return dataset;
}

}  // namespace shardsage::ingest
