#include <shardsage/partition/assignment.h>

#include <cmath>

namespace shardsage {

WeightBounds WeightBounds::from_imbalance(const VertexWeight& total, int part_count, double max_imbalance) {
  WeightBounds bounds{total, total};
  for (int constraint = 0; constraint < std::ssize(total); ++constraint) {
    const double mean = static_cast<double>(total[constraint]) / part_count;
    // Refinement drives part weights up to the bounds. A margin of 0.1% of the mean keeps a large part's
    // imbalance within max_imbalance after rounding.
    const double slack = max_imbalance * mean - std::floor(mean / 1000);
    bounds.lower[constraint] = std::min(std::floor(mean), std::ceil(mean - slack));
    bounds.upper[constraint] = std::max(std::ceil(mean), std::floor(mean + slack));
  }
  return bounds;
}

Assignment::Assignment(const WeightedGraph& graph, int part_count, BigArray<Part> parts)
    : graph_(graph),
      parts_(std::move(parts)),
      part_weights_(part_count, VertexWeight(graph.constraint_count())),
      total_weight_(graph.constraint_count()) {
  for (Vertex vertex = 0; vertex < graph.row_count(); ++vertex)
    add_weight(part_weights_[parts_[vertex]], graph.vertex_weights[vertex]);
  for (const VertexWeight& weight : part_weights_) add_weight(total_weight_, weight);
  bounds_ = WeightBounds::from_imbalance(total_weight_, part_count, kMaxImbalance);
}

VertexWeight Assignment::compute_max_violation() const {
  VertexWeight max_violation(graph_.constraint_count());
  for (const VertexWeight& weight : part_weights_) {
    for (int constraint = 0; constraint < graph_.constraint_count(); ++constraint) {
      max_violation[constraint] =
          std::max(max_violation[constraint], bounds_.compute_violation(constraint, weight[constraint]));
    }
  }
  return max_violation;
}

bool Assignment::is_balanced() const {
  for (const VertexWeight& weight : part_weights_) {
    for (int constraint = 0; constraint < graph_.constraint_count(); ++constraint) {
      if (bounds_.compute_violation(constraint, weight[constraint]) > 0) return false;
    }
  }
  return true;
}

}  // namespace shardsage
