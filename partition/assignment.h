// The part of each vertex, and the resulting weight of each part.
#pragma once

#include <shardsage/partition/weighted_graph.h>

#include <algorithm>

namespace shardsage {

// The maximum relative deviation of a part's weight from the mean, above or below, in each constraint.
inline constexpr double kMaxImbalance = 0.05;

// The inclusive range of feasible part weights in each constraint.
struct WeightBounds {
  VertexWeight lower;
  VertexWeight upper;

  // The mean part weight plus or minus `max_imbalance` of it, widened if necessary to include the floor and
  // the ceiling of the mean.
  static WeightBounds from_imbalance(const VertexWeight& total, int part_count, double max_imbalance);

  // The distance of `weight` from the feasible range, or 0 inside it.
  int64_t compute_violation(int constraint, int64_t weight) const {
    return std::max({weight - upper[constraint], lower[constraint] - weight, int64_t{0}});
  }
};

class Assignment {
 public:
  Assignment(const WeightedGraph& graph, int part_count, BigArray<Part> parts);

  const WeightedGraph& graph() const { return graph_; }
  int part_count() const { return std::ssize(part_weights_); }
  Part operator[](Vertex vertex) const { return parts_[vertex]; }
  std::span<const Part> parts() const { return parts_; }
  const VertexWeight& part_weight(Part part) const { return part_weights_[part]; }
  const VertexWeight& total_weight() const { return total_weight_; }
  const WeightBounds& bounds() const { return bounds_; }

  // For each constraint, the largest bound violation of any part.
  VertexWeight compute_max_violation() const;
  bool is_balanced() const;

  void move_vertex(Vertex vertex, Part target) {
    add_weight(part_weights_[parts_[vertex]], graph_.vertex_weights[vertex], -1);
    add_weight(part_weights_[target], graph_.vertex_weights[vertex]);
    parts_[vertex] = target;
  }

 private:
  WeightedGraph graph_;
  BigArray<Part> parts_;
  std::vector<VertexWeight> part_weights_;
  VertexWeight total_weight_;
  WeightBounds bounds_;
};

// Applies moves to an Assignment and records them, so that rollback() can revert all since the last commit().
class MoveLog {
 public:
  explicit MoveLog(Assignment& assignment) : assignment_(assignment) {}

  void move_vertex(Vertex vertex, Part target) {
    previous_parts_.emplace_back(vertex, assignment_[vertex]);
    assignment_.move_vertex(vertex, target);
  }

  void commit() { previous_parts_.clear(); }

  void rollback() {
    for (; !previous_parts_.empty(); previous_parts_.pop_back())
      assignment_.move_vertex(previous_parts_.back().first, previous_parts_.back().second);
  }

 private:
  Assignment& assignment_;
  std::vector<std::pair<Vertex, Part>> previous_parts_;
};

}  // namespace shardsage
