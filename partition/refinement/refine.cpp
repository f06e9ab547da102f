// Synchronous refinement in the manner of the Jet partitioner. Every vertex proposes its best move, even one
// with a slightly negative gain. A proposal is accepted if its gain is non-negative under the assumption that
// all neighbors with higher-gain proposals have moved. Groups of vertices can thus move together where no
// single move has a positive gain. A step may increase the edge cut, so the best partition is restored at the
// end. Only the neighbors of moved vertices are reevaluated.
#include <shardsage/partition/collect.h>
#include <shardsage/partition/refinement/refine.h>
#include <shardsage/partition/weight_accumulator.h>

#include <atomic>
#include <utility>

namespace shardsage {
namespace {

// A move with negative gain is proposed if the loss is below this fraction of the vertex's internal edge
// weight.
constexpr double kNegativeGainFactor = 0.5;
constexpr int kMaxStepsWithoutImprovement = 12;
constexpr double kMinRelativeImprovement = 0.001;
// Refinement stops after scanning kMaxSweeps times the graph's edge count plus kBaseEdgeBudget edges.
constexpr int64_t kMaxSweeps = 24;
constexpr int64_t kBaseEdgeBudget = 1 << 24;
constexpr int kMaxSteps = 200;
constexpr int64_t kGrain = 1 << 12;
constexpr Part kNoMove = -1;

// A part weight that the balancer left out of bounds would block every move, so the violated bound is relaxed
// to that weight with a slack of 1% of the mean.
std::vector<WeightBounds> compute_part_bounds(const Assignment& assignment) {
  std::vector<WeightBounds> bounds(assignment.part_count(), assignment.bounds());
  for (Part part = 0; part < assignment.part_count(); ++part) {
    for (int constraint = 0; constraint < assignment.graph().constraint_count(); ++constraint) {
      const int64_t weight = assignment.part_weight(part)[constraint];
      const int64_t slack = assignment.total_weight()[constraint] / assignment.part_count() / 100;
      if (weight < bounds[part].lower[constraint]) bounds[part].lower[constraint] = weight - slack;
      if (weight > bounds[part].upper[constraint]) bounds[part].upper[constraint] = weight + slack;
    }
  }
  return bounds;
}

class JetRefiner {
 public:
  explicit JetRefiner(Assignment& assignment)
      : assignment_(assignment),
        graph_(assignment.graph()),
        bounds_(compute_part_bounds(assignment)),
        move_log_(assignment),
        proposals_(graph_.row_count()),
        external_weights_(graph_.row_count()),
        stale_(graph_.row_count()),
        locked_(graph_.row_count()) {
    std::ranges::fill(stale_, true);
  }

  int64_t run() {
    std::vector<Vertex> candidates = update_proposals();
    int64_t best_cut = directed_cut_;
    const int64_t max_scanned_edges = kMaxSweeps * graph_.entry_count() + kBaseEdgeBudget;
    for (int step = 0, steps_without_improvement = 0;
         step < kMaxSteps && steps_without_improvement < kMaxStepsWithoutImprovement &&
         scanned_edges_ < max_scanned_edges;
         ++step) {
      const bool has_locked_vertices = !moved_.empty();
      apply_moves(filter_candidates(candidates));
      if (moved_.empty() && !has_locked_vertices) break;
      candidates = update_proposals();
      steps_without_improvement =
          directed_cut_ < (1 - kMinRelativeImprovement) * best_cut ? 0 : steps_without_improvement + 1;
      if (directed_cut_ < best_cut) {
        best_cut = directed_cut_;
        move_log_.commit();
      }
    }
    move_log_.rollback();
    return best_cut / 2;
  }

 private:
  struct Proposal {
    Part target = kNoMove;
    int32_t gain = 0;
  };

  // Recomputes the stale proposals and directed_cut_, and returns the vertices that propose a move.
  std::vector<Vertex> update_proposals() {
    return parallel_collect<Vertex>(graph_.row_count(), kGrain, [&](int64_t begin, int64_t end, auto& out) {
      std::vector<Vertex> stale;
      for (Vertex vertex = begin; vertex < end; ++vertex) {
        if (stale_[vertex]) stale.push_back(vertex);
      }
      WeightAccumulator accumulator;
      int64_t cut_delta = 0;
      int64_t scanned_edges = 0;
      for (size_t i = 0; i < stale.size(); ++i) {
        graph_.prefetch(stale, i);
        cut_delta += update_proposal(stale[i], accumulator);
        scanned_edges += graph_.degree(stale[i]);
      }
      directed_cut_ += cut_delta;
      scanned_edges_ += scanned_edges;
      for (Vertex vertex = begin; vertex < end; ++vertex) {
        if (proposals_[vertex].target != kNoMove) out.push_back(vertex);
      }
    });
  }

  // Returns the change in the external edge weight of `vertex` since its previous update.
  int64_t update_proposal(Vertex vertex, WeightAccumulator& accumulator) {
    accumulator.reset(assignment_.part_count());
    const int64_t internal_weight = accumulator.add_edges(graph_, vertex, assignment_.parts().data());
    WeightAccumulator::Entry best{kNoMove, 0};
    const int64_t external_weight = accumulator.total();
    for (size_t i = 0; i < accumulator.size(); ++i) {
      if (accumulator[i].weight > best.weight) best = accumulator[i];
    }
    const int64_t gain = best.weight - internal_weight;
    const bool is_candidate =
        !locked_[vertex] && (gain >= 0 || -gain < kNegativeGainFactor * internal_weight);
    proposals_[vertex] = {is_candidate ? best.label : kNoMove, static_cast<int32_t>(gain)};
    // A vertex that has just moved is locked for one step, so that neighbors do not oscillate between parts.
    stale_[vertex] = std::exchange(locked_[vertex], false);
    return external_weight - std::exchange(external_weights_[vertex], external_weight);
  }

  // The gain of the proposal of `vertex`, assuming that every neighbor with a higher-gain proposal has moved.
  int64_t recompute_gain(Vertex vertex) const {
    const Proposal proposal = proposals_[vertex];
    const Part source = assignment_[vertex];
    int64_t gain = 0;
    for (int64_t edge = graph_.indptr[vertex]; edge < graph_.indptr[vertex + 1]; ++edge) {
      const Vertex neighbor = graph_.indices[edge];
      const Proposal neighbor_proposal = proposals_[neighbor];
      const bool neighbor_moves_first =
          (neighbor_proposal.target != kNoMove) &
          (int64_t{neighbor_proposal.gain} * 2 + (neighbor < vertex) > int64_t{proposal.gain} * 2);
      const Part part = neighbor_moves_first ? neighbor_proposal.target : assignment_[neighbor];
      gain += graph_.edge_weight(edge) * (neighbor != vertex) *
              (int{part == proposal.target} - int{part == source});
    }
    return gain;
  }

  // The candidates whose recomputed gain is non-negative, in descending order of proposed gain.
  std::vector<Vertex> filter_candidates(std::span<const Vertex> candidates) {
    auto moves =
        parallel_collect<Vertex>(std::ssize(candidates), 256, [&](int64_t begin, int64_t end, auto& out) {
          int64_t scanned_edges = 0;
          for (int64_t i = begin; i < end; ++i) {
            graph_.prefetch(candidates, i);
            const Vertex vertex = candidates[i];
            if (recompute_gain(vertex) >= 0) out.push_back(vertex);
            scanned_edges += graph_.degree(vertex);
          }
          scanned_edges_ += scanned_edges;
        });
    std::ranges::stable_sort(moves, std::greater(), [&](Vertex vertex) { return proposals_[vertex].gain; });
    return moves;
  }

  bool is_move_feasible(Vertex vertex, Part target) const {
    const Part source = assignment_[vertex];
    for (int constraint = 0; constraint < graph_.constraint_count(); ++constraint) {
      const int64_t weight = graph_.vertex_weights[vertex][constraint];
      if (assignment_.part_weight(target)[constraint] + weight > bounds_[target].upper[constraint])
        return false;
      if (assignment_.part_weight(source)[constraint] - weight < bounds_[source].lower[constraint])
        return false;
    }
    return true;
  }

  // Applies the moves that keep the part weights within bounds_. One move can make another feasible, so
  // rejected moves are retried.
  void apply_moves(std::vector<Vertex> moves) {
    moved_.clear();
    for (int pass = 0; pass < 4; ++pass) {
      std::erase_if(moves, [&](Vertex vertex) {
        if (!is_move_feasible(vertex, proposals_[vertex].target)) return false;
        move_log_.move_vertex(vertex, proposals_[vertex].target);
        moved_.push_back(vertex);
        return true;
      });
    }
    for (const Vertex vertex : moved_) stale_[vertex] = locked_[vertex] = true;
    parallel_for(std::ssize(moved_), 256, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        graph_.prefetch(moved_, i);
        for (const Vertex neighbor : graph_[moved_[i]]) {
          const std::atomic_ref stale(stale_[neighbor]);
          if (!stale.load(std::memory_order_relaxed)) stale.store(true, std::memory_order_relaxed);
        }
      }
    });
  }

  Assignment& assignment_;
  const WeightedGraph& graph_;
  std::vector<WeightBounds> bounds_;
  MoveLog move_log_;
  BigArray<Proposal> proposals_;
  // The total weight of each vertex's edges to other parts.
  BigArray<int32_t> external_weights_;
  BigArray<bool> stale_;
  BigArray<bool> locked_;
  std::vector<Vertex> moved_;
  std::atomic<int64_t> directed_cut_ = 0;
  std::atomic<int64_t> scanned_edges_ = 0;
};

}  // namespace

int64_t refine_partition(Assignment& assignment) { return JetRefiner(assignment).run(); }

}  // namespace shardsage
