#include <shardsage/base/error.h>
#include <shardsage/store/graph_description.h>

#include <algorithm>
#include <utility>

namespace shardsage {
namespace {

ExampleInfo describe_examples(const Labels& labels, std::span<const Split> splits) {
  ExampleInfo examples{labels.kind, labels.names};
  for (const Split split : splits) ++examples.split_sizes[static_cast<int>(split)];
  return examples;
}

void describe_nodes(const Dataset& dataset, Manifest& manifest) {
  manifest.node_count = dataset.node_count;
  int64_t first_input_index = 0;
  for (int64_t type = 0; type < dataset.count_node_types(); ++type) {
    const NodeType* node_type = dataset.node_types.empty() ? nullptr : &dataset.node_types[type];
    manifest.node_types.push_back(
        {.name = node_type != nullptr ? node_type->name : "",
         .first_input_index = first_input_index,
         .node_count = node_type != nullptr ? node_type->node_count : dataset.node_count,
         .feature_count = dataset.get_features(type).dimension,
         .has_integer_ids = dataset.names.empty() ||
                            (node_type != nullptr ? node_type->has_integer_ids : dataset.has_integer_ids)});
    first_input_index += manifest.node_types.back().node_count;
    manifest.feature_count += manifest.node_types.back().feature_count;
  }
  require(first_input_index == dataset.node_count,
          "the node types have {} nodes, but Dataset::node_count is {}", first_input_index,
          dataset.node_count);
  for (NodeTypeInfo& type : manifest.node_types) {
    if (dataset.splits.empty()) break;
    const auto splits = std::span(dataset.splits).subspan(type.first_input_index, type.node_count);
    type.split_node_count = type.node_count - std::ranges::count(splits, Split::none);
  }
  manifest.label_kind = dataset.labels.kind;
  manifest.label_names = dataset.labels.names;
  manifest.train_node_count = std::ranges::count(dataset.splits, Split::train);
  manifest.valid_node_count = std::ranges::count(dataset.splits, Split::valid);
  manifest.test_node_count = std::ranges::count(dataset.splits, Split::test);
}

void describe_edges(const Dataset& dataset, const TypedAdjacency& graph, Manifest& manifest) {
  manifest.directed = graph.directed;
  manifest.weighted = dataset.edges.weighted;
  manifest.directed_edge_count = graph.entry_count();
  manifest.edge_count = graph.count_edges();
  manifest.self_loop_count = graph.self_loop_count;
  manifest.edge_types = graph.edge_types;
  manifest.relations = graph.relations;
  manifest.edge_feature_count = dataset.edge_features.dimension;
  manifest.edge_examples = describe_examples(dataset.edge_labels, {});
  if (graph.is_simple && graph.splits.empty()) {
    manifest.edge_types[0].edge_count = manifest.edge_count;
    manifest.relations[0].directed_edge_count = manifest.directed_edge_count;
    return;
  }
  for (InputIndex node = 0; node < graph.row_count(); ++node) {
    for (int64_t entry = graph.indptr[node]; entry < graph.indptr[node + 1]; ++entry) {
      Relation& relation = manifest.relations[graph.get_relation(entry)];
      ++relation.directed_edge_count;
      if (!graph.is_forward(node, entry)) continue;
      manifest.edge_types[relation.edge_type].edge_count += graph.indices[entry] != node;
      if (!graph.splits.empty()) ++manifest.edge_examples.split_sizes[static_cast<int>(graph.splits[entry])];
    }
  }
}

void compute_repeat_fractions(const Dataset& dataset, const TypedAdjacency& graph, Manifest& manifest) {
  if (std::ranges::none_of(manifest.edge_types, &EdgeTypeInfo::is_event)) return;
  std::vector<int64_t> event_counts(manifest.edge_types.size());
  std::vector<int64_t> repeat_counts(manifest.edge_types.size());
  // For each source, the last (destination, relation) that it had an event with.
  std::vector<std::pair<int32_t, int32_t>> last_seen(graph.row_count(), {-1, -1});
  for (InputIndex node = 0; node < graph.row_count(); ++node) {
    for (int64_t entry = graph.indptr[node]; entry < graph.indptr[node + 1]; ++entry) {
      const Relation& relation = graph.relations[graph.get_relation(entry)];
      if (relation.is_reverse || !graph.edge_types[relation.edge_type].is_event ||
          (!graph.splits.empty() && graph.splits[entry] != Split::train) ||
          !graph.is_before_validation(dataset, node, entry))
        continue;
      const std::pair<int32_t, int32_t> key(node, graph.get_relation(entry));
      ++event_counts[relation.edge_type];
      repeat_counts[relation.edge_type] += std::exchange(last_seen[graph.indices[entry]], key) == key;
    }
  }
  for (size_t type = 0; type < event_counts.size(); ++type)
    manifest.edge_types[type].repeat_fraction = repeat_counts[type] / std::max<double>(event_counts[type], 1);
}

void extend_time_range(std::span<const Time> times, Manifest& manifest) {
  for (const Time time : times) {
    if (time != kNoTime && (manifest.min_time == kNoTime || time < manifest.min_time))
      manifest.min_time = time;
    manifest.max_time = std::max(manifest.max_time, time);
  }
}

}  // namespace

void describe_graph(const Dataset& dataset, const TypedAdjacency& graph, Manifest& manifest) {
  describe_nodes(dataset, manifest);
  describe_edges(dataset, graph, manifest);
  compute_repeat_fractions(dataset, graph, manifest);
  manifest.targets = describe_examples(dataset.targets.labels, dataset.targets.splits);
  for (const InputIndex node : dataset.targets.nodes)
    ++manifest.node_types[manifest.find_input_index_type(node)].target_count;
  manifest.valid_negative_edge_count = std::ssize(dataset.valid_negative_edges.sources);
  manifest.test_negative_edge_count = std::ssize(dataset.test_negative_edges.sources);
  manifest.valid_from = dataset.valid_from;
  extend_time_range(dataset.node_times, manifest);
  extend_time_range(graph.times, manifest);
}

}  // namespace shardsage
