// Generates synthetic graphs of any size, for demos and benchmarks.
#pragma once

#include <shardsage/base/file.h>

namespace shardsage {

// The defaults give a graph that trains in seconds.
struct GeneratorOptions {
  int64_t node_count = 20'000;
  // The number of edges written. Some are duplicates, which are merged when the graph is read.
  int64_t edge_count = 200'000;
  int64_t feature_count = 64;
  int class_count = 8;
  uint64_t seed = 0;
};

// Writes a graph in the native layout, in constant memory. Nodes are grouped into communities and communities
// into regions, and the degree distribution is heavy-tailed. Each community has one class. A node's features
// are only weakly correlated with its class, so a model must aggregate over neighbors. `directory` is created
// atomically, and must be empty or absent.
void generate_graph(const Path& directory, const GeneratorOptions& options);

}  // namespace shardsage
