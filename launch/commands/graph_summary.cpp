#include <fmt/format.h>
#include <shardsage/io/timestamps.h>
#include <shardsage/launch/commands/graph_summary.h>

#include <utility>

namespace shardsage {
namespace {

using SummaryJson = nlohmann::ordered_json;

std::string describe_node_type(const NodeTypeInfo& type) {
  std::string text = fmt::format("{}: {} nodes, {} features", type.name, type.node_count, type.feature_count);
  if (type.feature_format != FeatureFormat::none) text += fmt::format(" ({})", get_name(type.feature_format));
  if (type.split_node_count > 0) text += fmt::format(", {} in the split", type.split_node_count);
  if (type.target_count > 0) text += fmt::format(", {} targets", type.target_count);
  return text;
}

std::string describe_edge_type(const Manifest& graph, const EdgeTypeInfo& type) {
  const std::string endpoints = graph.is_typed()
                                    ? fmt::format(" from {} to {}", graph.node_types[type.source_type].name,
                                                  graph.node_types[type.destination_type].name)
                                    : "";
  return fmt::format("{}{}{} {}{}", type.name, type.name.empty() ? "" : ": ", type.edge_count,
                     type.is_event ? "events" : "edges", endpoints);
}

std::string describe_split_sizes(const ExampleInfo& examples) {
  return fmt::format("{} train, {} valid, {} test", examples.count(Split::train),
                     examples.count(Split::valid), examples.count(Split::test));
}

SummaryJson examples_to_json(const ExampleInfo& examples) {
  if (examples.count_all() == 0 && examples.label_kind == LabelKind::none) return nullptr;
  return {{"label_kind", get_name(examples.label_kind)},
          {"label_names", examples.label_names},
          {"train", examples.count(Split::train)},
          {"valid", examples.count(Split::valid)},
          {"test", examples.count(Split::test)}};
}

SummaryJson time_to_json(Time time) {
  return time == kNoTime ? SummaryJson() : SummaryJson(format_time(time));
}

}  // namespace

std::string describe_labels(LabelKind kind, const std::vector<std::string>& names) {
  if (kind == LabelKind::none) return "no labels";
  return fmt::format("{} {}", names.size(),
                     kind == LabelKind::classes      ? "classes"
                     : kind == LabelKind::multilabel ? "labels (multi-label)"
                                                     : "numeric, for regression");
}

std::vector<std::string> summarize_graph(const Manifest& graph) {
  std::vector<std::string> lines;
  std::string_view previous_title;
  const auto add_line = [&](std::string_view title, const std::string& text) {
    lines.push_back(
        fmt::format("{:<12}{}", std::exchange(previous_title, title) == title ? "" : title, text));
  };
  if (graph.is_typed()) {
    for (const NodeTypeInfo& type : graph.node_types) add_line("node types", describe_node_type(type));
  }
  if (graph.is_typed() || graph.edge_types.size() > 1 || graph.edge_types[0].is_event) {
    for (const EdgeTypeInfo& type : graph.edge_types) add_line("edge types", describe_edge_type(graph, type));
    add_line(
        "relations",
        fmt::format("{}{}", graph.relations.size(),
                    graph.relations.size() > graph.edge_types.size() ? ", including the reverse ones" : ""));
  }
  const ExampleInfo& edges = graph.edge_examples;
  if (graph.edge_feature_count > 0 || edges.label_kind != LabelKind::none)
    add_line("edge data", fmt::format("{} features; {}", graph.edge_feature_count,
                                      describe_labels(edges.label_kind, edges.label_names)));
  if (edges.count_all() > 0) add_line("edge split", describe_split_sizes(edges));
  if (graph.valid_negative_edge_count + graph.test_negative_edge_count > 0)
    add_line("negatives", fmt::format("{} valid, {} test", graph.valid_negative_edge_count,
                                      graph.test_negative_edge_count));
  if (graph.targets.count_all() > 0)
    add_line("targets",
             fmt::format("{}; {}", describe_labels(graph.targets.label_kind, graph.targets.label_names),
                         describe_split_sizes(graph.targets)));
  if (graph.min_time != kNoTime)
    add_line(
        "times",
        fmt::format("{} to {}{}", format_time(graph.min_time), format_time(graph.max_time),
                    graph.valid_from == kNoTime ? "" : ", validation from " + format_time(graph.valid_from)));
  return lines;
}

SummaryJson summarize_graph_as_json(const Manifest& graph) {
  SummaryJson json;
  for (const NodeTypeInfo& type : graph.node_types) {
    json["node_types"].push_back({{"name", type.name},
                                  {"nodes", type.node_count},
                                  {"features", type.feature_count},
                                  {"integer_ids", type.has_integer_ids},
                                  {"split_nodes", type.split_node_count},
                                  {"targets", type.target_count}});
  }
  for (const EdgeTypeInfo& type : graph.edge_types) {
    json["edge_types"].push_back({{"name", type.name},
                                  {"src_type", graph.node_types[type.source_type].name},
                                  {"dst_type", graph.node_types[type.destination_type].name},
                                  {"edges", type.edge_count},
                                  {"events", type.is_event}});
  }
  for (const Relation& relation : graph.relations) {
    json["relations"].push_back({{"edge_type", graph.edge_types[relation.edge_type].name},
                                 {"src_type", graph.node_types[relation.source_type].name},
                                 {"dst_type", graph.node_types[relation.destination_type].name},
                                 {"reverse", relation.is_reverse},
                                 {"arcs", relation.directed_edge_count}});
  }
  json["edge_features"] = graph.edge_feature_count;
  json["edge_examples"] = examples_to_json(graph.edge_examples);
  json["valid_negative_edges"] = graph.valid_negative_edge_count;
  json["test_negative_edges"] = graph.test_negative_edge_count;
  json["targets"] = examples_to_json(graph.targets);
  json["min_time"] = time_to_json(graph.min_time);
  json["max_time"] = time_to_json(graph.max_time);
  json["valid_from"] = time_to_json(graph.valid_from);
  return json;
}

}  // namespace shardsage
