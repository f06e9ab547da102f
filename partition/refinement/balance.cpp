// Greedy multi-constraint balancing. It minimizes a penalty: the squared distance of each part's weights from
// target bounds around the mean. The next move is the one with the best gain relative to its penalty
// reduction. The penalty is a soft constraint, so a move may violate one constraint to repair another, and a
// later move compensates.
#include <shardsage/partition/collect.h>
#include <shardsage/partition/refinement/balance.h>
#include <shardsage/partition/weight_accumulator.h>

#include <limits>
#include <optional>
#include <queue>

namespace shardsage {
namespace {

struct PenaltyOptions {
  // A constraint beyond the end has the factor 1.
  std::vector<double> constraint_factors;
  double target_imbalance = 0.8 * kMaxImbalance;
};

struct Move {
  double score = 0;
  Vertex vertex = 0;
  Part target = 0;
  int64_t gain = 0;
  double penalty_reduction = 0;

  bool operator<(const Move& other) const {
    return std::tie(score, vertex) < std::tie(other.score, other.vertex);
  }
};

// A max-priority queue. Nearly all moves are known at construction, and a sorted vector of those is much
// faster than a heap, which holds only the moves pushed later.
class MoveQueue {
 public:
  explicit MoveQueue(std::vector<Move> moves) : sorted_(std::move(moves)) {
    std::sort(sorted_.begin(), sorted_.end());
  }

  bool empty() const { return sorted_.empty() && heap_.empty(); }
  void push(const Move& move) { heap_.push(move); }

  Move pop() {
    const bool from_heap = sorted_.empty() || (!heap_.empty() && sorted_.back() < heap_.top());
    const Move move = from_heap ? heap_.top() : sorted_.back();
    from_heap ? heap_.pop() : sorted_.pop_back();
    return move;
  }

 private:
  std::vector<Move> sorted_;
  std::priority_queue<Move> heap_;
};

class GreedyBalancer {
 public:
  GreedyBalancer(const Assignment& assignment, MoveLog& move_log, const PenaltyOptions& penalty)
      : assignment_(assignment),
        graph_(assignment.graph()),
        move_log_(move_log),
        target_bounds_(WeightBounds::from_imbalance(assignment.total_weight(), assignment.part_count(),
                                                    penalty.target_imbalance)),
        scale_(penalty.constraint_factors),
        min_weight_parts_(graph_.constraint_count()) {
    scale_.resize(graph_.constraint_count(), 1);
    for (int constraint = 0; constraint < graph_.constraint_count(); ++constraint) {
      const double total = std::max<int64_t>(assignment.total_weight()[constraint], 1);
      scale_[constraint] /= (total * total);
    }
  }

  void run() {
    update_balance_state();
    MoveQueue queue(collect_moves());
    std::vector<bool> moved(graph_.row_count());
    WeightAccumulator accumulator;
    const auto enqueue_vertex = [&](Vertex vertex) {
      if (const auto move = find_best_move(vertex, accumulator)) queue.push(*move);
    };
    while (!queue.empty() && !balanced_) {
      const Move queued = queue.pop();
      const auto move = moved[queued.vertex] ? std::nullopt : find_best_move(queued.vertex, accumulator);
      if (!move) continue;
      // Every move slightly changes all penalty reductions, so a vertex is requeued only if its gain has
      // dropped or its penalty reduction has halved.
      if (move->gain < queued.gain || move->penalty_reduction < queued.penalty_reduction / 2) {
        queue.push(*move);
        continue;
      }
      move_log_.move_vertex(move->vertex, move->target);
      moved[move->vertex] = true;
      update_balance_state();
      // Queueing the neighbors moves connected regions rather than scattered vertices. High-degree neighbors
      // are too expensive to reevaluate.
      for (const Vertex neighbor : graph_[move->vertex]) {
        if (!moved[neighbor] && graph_.degree(neighbor) <= kMaxRequeueDegree) enqueue_vertex(neighbor);
      }
    }
  }

  // The penalty of each constraint, not scaled by PenaltyOptions::constraint_factors.
  std::vector<double> compute_penalties() const {
    std::vector<double> sums(graph_.constraint_count());
    for (Part part = 0; part < assignment_.part_count(); ++part) {
      for (int constraint = 0; constraint < graph_.constraint_count(); ++constraint) {
        const double violation =
            target_bounds_.compute_violation(constraint, assignment_.part_weight(part)[constraint]);
        sums[constraint] += violation * violation;
      }
    }
    return sums;
  }

 private:
  static constexpr int64_t kMaxRequeueDegree = 32;
  static constexpr int64_t kGrain = 1 << 12;

  void update_balance_state() {
    balanced_ = assignment_.is_balanced();
    for (Part part = 0; part < assignment_.part_count(); ++part) {
      for (int constraint = 0; constraint < graph_.constraint_count(); ++constraint) {
        Part& min_weight_part = min_weight_parts_[constraint];
        if (assignment_.part_weight(part)[constraint] < assignment_.part_weight(min_weight_part)[constraint])
          min_weight_part = part;
      }
    }
  }

  // The decrease in the penalty if `vertex` moves to `target`.
  double compute_penalty_reduction(Vertex vertex, Part target) const {
    double sum = 0;
    for (int constraint = 0; constraint < graph_.constraint_count(); ++constraint) {
      const auto compute_reduction = [&](Part part, int64_t change) {
        const double before =
            target_bounds_.compute_violation(constraint, assignment_.part_weight(part)[constraint]);
        const double after =
            target_bounds_.compute_violation(constraint, assignment_.part_weight(part)[constraint] + change);
        return (before - after) * (before + after);
      };
      const int64_t weight = graph_.vertex_weights[vertex][constraint];
      if (weight == 0) continue;
      sum += scale_[constraint] *
             (compute_reduction(assignment_[vertex], -weight) + compute_reduction(target, weight));
    }
    return sum;
  }

  // The candidate targets are the adjacent parts and the minimum-weight part of each constraint.
  std::optional<Move> find_best_move(Vertex vertex, WeightAccumulator& accumulator) const {
    accumulator.reset(assignment_.part_count());
    const int64_t internal_weight = accumulator.add_edges(graph_, vertex, assignment_.parts().data());
    std::optional<Move> best;
    const auto evaluate_target = [&](Part target) {
      const double reduction = target == assignment_[vertex] ? 0 : compute_penalty_reduction(vertex, target);
      if (reduction <= 0) return;
      const int64_t gain = accumulator.get_weight(target) - internal_weight;
      const double score = gain >= 0 ? (gain + 1) * reduction : gain / reduction;
      if (!best || score > best->score) best = {score, vertex, target, gain, reduction};
    };
    for (size_t i = 0; i < accumulator.size(); ++i) evaluate_target(accumulator[i].label);
    for (const Part part : min_weight_parts_) evaluate_target(part);
    return best;
  }

  std::vector<Move> collect_moves() const {
    return parallel_collect<Move>(graph_.row_count(), kGrain, [&](int64_t begin, int64_t end, auto& moves) {
      WeightAccumulator accumulator;
      for (Vertex vertex = begin; vertex < end; ++vertex) {
        if (const auto move = find_best_move(vertex, accumulator)) moves.push_back(*move);
      }
    });
  }

  const Assignment& assignment_;
  const WeightedGraph& graph_;
  MoveLog& move_log_;
  WeightBounds target_bounds_;
  std::vector<double> scale_;
  std::vector<Part> min_weight_parts_;
  bool balanced_ = false;
};

// A pass starts only from the moves that reduce the penalty at that time, so passes are repeated while the
// penalty of some constraint drops by more than 10%.
void minimize_penalty(const Assignment& assignment, MoveLog& move_log, const PenaltyOptions& penalty,
                      int max_passes) {
  GreedyBalancer balancer(assignment, move_log, penalty);
  for (int pass = 0; pass < max_passes && !assignment.is_balanced(); ++pass) {
    const auto before = balancer.compute_penalties();
    balancer.run();
    if (std::ranges::equal(before, balancer.compute_penalties(),
                           [](double previous, double current) { return current >= 0.9 * previous; }))
      return;
  }
}

// Whether balance is infeasible: some vertex exceeds an upper bound even if its part is filled up to the
// minimum node count with nodes of the minimum weight.
bool has_oversized_vertex(const Assignment& assignment) {
  const WeightedGraph& graph = assignment.graph();
  const WeightBounds& bounds = assignment.bounds();
  for (int constraint = 0; constraint < graph.constraint_count(); ++constraint) {
    double min_weight_per_node = std::numeric_limits<double>::max();
    for (Vertex vertex = 0; vertex < graph.row_count(); ++vertex) {
      const std::span<const int64_t> weight = graph.vertex_weights[vertex];
      min_weight_per_node =
          std::min(min_weight_per_node, static_cast<double>(weight[constraint]) / weight[0]);
    }
    for (Vertex vertex = 0; vertex < graph.row_count(); ++vertex) {
      const std::span<const int64_t> weight = graph.vertex_weights[vertex];
      if (weight[constraint] + min_weight_per_node * std::max<int64_t>(0, bounds.lower[0] - weight[0]) >
          bounds.upper[constraint])
        return true;
    }
  }
  return false;
}

// After each local minimum, the target bounds are tightened and the violated constraints get larger factors.
void balance_all_constraints(const Assignment& assignment, MoveLog& move_log, int passes) {
  PenaltyOptions penalty{.constraint_factors = std::vector<double>(assignment.graph().constraint_count(), 1)};
  for (int attempt = 0; attempt < passes && !assignment.is_balanced(); ++attempt) {
    minimize_penalty(assignment, move_log, penalty, passes);
    const VertexWeight violation = assignment.compute_max_violation();
    for (int constraint = 0; constraint < std::ssize(violation); ++constraint) {
      if (violation[constraint] > 0) penalty.constraint_factors[constraint] *= 4;
    }
    penalty.target_imbalance *= 0.7;
  }
}

}  // namespace

void balance_partition(Assignment& assignment) {
  if (assignment.is_balanced()) return;
  const WeightedGraph& graph = assignment.graph();
  // Small graphs need the most passes, because their vertex weights are large relative to the allowed
  // imbalance.
  const int passes = std::clamp<int64_t>((1 << 22) / (graph.entry_count() + 16 * graph.row_count()), 4, 16);
  MoveLog move_log(assignment);
  if (!has_oversized_vertex(assignment)) balance_all_constraints(assignment, move_log, passes);
  if (assignment.is_balanced()) return;
  move_log.rollback();
  minimize_penalty(assignment, move_log, {.constraint_factors = {1e4, 1e2, 1}}, passes);
  minimize_penalty(assignment, move_log,
                   {.constraint_factors = {1e48, 1e24, 1}, .target_imbalance = kMaxImbalance}, passes);
}

}  // namespace shardsage
