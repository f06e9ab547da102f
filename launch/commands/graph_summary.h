// What `info` and `partition` print about a graph's types, times, edge columns and targets.
#pragma once

#include <shardsage/store/manifest.h>

namespace shardsage {

// For example, "7 classes".
std::string describe_labels(LabelKind kind, const std::vector<std::string>& names);

// Lines with a title column. Empty for a graph that has none of these.
std::vector<std::string> summarize_graph(const Manifest& graph);

nlohmann::ordered_json summarize_graph_as_json(const Manifest& graph);

}  // namespace shardsage
