#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/summary.h>

namespace shardsage::ingest {
namespace {

std::string describe_features(const Features& features) {
  if (features.dimension == 0) return "none";
  return fmt::format("{}, {}", features.dimension, features.is_sparse() ? "sparse" : "dense");
}

void add_label_note(Dataset& dataset, std::string_view subject, const Labels& labels, int64_t row_count,
                    std::string_view rows) {
  int64_t unlabeled_count = 0;
  for (int64_t row = 0; row < row_count; ++row) unlabeled_count += int{!has_label(labels, row)};
  add_note(dataset, "{}: {}{}", subject, describe_labels(labels),
           unlabeled_count == 0 || unlabeled_count == row_count
               ? ""
               : fmt::format("; unlabeled {}: {}", rows, unlabeled_count));
  if (const auto pair = find_similar_names(labels.names)) {
    add_note(dataset, "check the labels: {} and {} look alike but are treated as distinct labels",
             quote_for_message(pair->first), quote_for_message(pair->second));
  }
}

}  // namespace

void add_summary_notes(Dataset& dataset) {
  const bool has_events = !dataset.edge_times.empty() || dataset.edge_features.dimension > 0 ||
                          dataset.edge_labels.kind != LabelKind::none;
  add_note(dataset, "graph: {} nodes, {} input edges, {}{}; {}{}", dataset.node_count, dataset.edges.count,
           dataset.directed ? "directed" : "undirected", dataset.edges.weighted ? ", weighted" : "",
           has_events ? "parallel edges are separate events" : "duplicate edges are merged",
           dataset.edges.weighted && !has_events ? " and their weights summed" : "");
  if (dataset.node_types.empty()) add_note(dataset, "features: {}", describe_features(dataset.features));
  for (const NodeType& type : dataset.node_types)
    add_note(dataset, "node type {}: {} nodes; features: {}", type.name, type.node_count,
             describe_features(type.features));
  if (dataset.targets.nodes.empty()) {
    add_label_note(dataset, "labels", dataset.labels, dataset.node_count, "nodes");
  } else {
    add_label_note(dataset, "labels", dataset.targets.labels, std::ssize(dataset.targets.nodes), "targets");
  }
  if (dataset.edge_labels.kind != LabelKind::none)
    add_label_note(dataset, "edge labels", dataset.edge_labels, dataset.edges.count, "edges");
  std::ranges::stable_partition(dataset.notes, [](const std::string& note) {
    return !note.starts_with("split:") && !note.starts_with("edge split:");
  });
}

}  // namespace shardsage::ingest
