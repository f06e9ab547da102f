// Summary statistics of a graph, for inspecting it before training.
#pragma once

#include <shardsage/store/store.h>

#include <optional>

namespace shardsage {

struct Statistics {
  // In-degrees, excluding self-loops. A percentile is the degree of the node at that rank, not interpolated.
  struct Degrees {
    int64_t min = 0;
    int64_t median = 0;
    int64_t percentile_99 = 0;
    int64_t max = 0;
    double mean = 0;
  } degrees;

  // Weakly connected components: these three fields ignore edge direction and self-loops.
  int64_t isolated_node_count = 0;
  int64_t component_count = 0;
  int64_t largest_component_size = 0;

  int64_t labeled_node_count = 0;
  // The number of nodes with each class or label. Empty for regression targets.
  std::vector<int64_t> label_counts;
  // Edge homophily: among edges between labeled nodes, the fraction whose endpoints have a class or label in
  // common.
  std::optional<double> homophily;
  // For LabelKind::classes: the expected homophily if the same endpoints were paired at random.
  std::optional<double> expected_random_homophily;

  // The counts, types, times and label names: the fields that describe_graph() sets.
  Manifest description;
};

Statistics compute_statistics(const Dataset& dataset);
Statistics compute_statistics(const Store& store);

}  // namespace shardsage
