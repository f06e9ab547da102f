// The BatchBuilders whose examples are edges: see edge_examples.h.
#pragma once

#include <shardsage/sampler/batching/batch_builder.h>
#include <shardsage/sampler/link/destination_pool.h>
#include <shardsage/sampler/link/event_history.h>
#include <shardsage/sampler/link/excluded_edges.h>

#include <memory>
#include <optional>

namespace shardsage {

// Gives each edge its own negative samples, or none. `share` must outlive the sampler.
class LinkSampler {
 public:
  // `history` must be set if and only if the examples have times.
  LinkSampler(const Share& share, const TargetRelation& target,
              std::shared_ptr<const EventHistory> history = {})
      : share_(share), target_(target), history_(std::move(history)) {}

  LinkSampler with_negatives(const DestinationPool& pool, int64_t negatives_per_edge) const;

  // Collective. The seeds are the unique endpoints and negative samples. Each edge's targets are positions in
  // the seeds: its source, its destination, and then its negative samples, which depend only on `key` and the
  // edge's index. With times, the result of EventHistory::compute_features() is appended to the columns.
  // Without times, the edges of all ranks are excluded from message passing.
  SeedBatch operator()(const Group& group, const Examples& edges, RandomKey key);

 private:
  at::Tensor sample_negatives(const Group& group, const at::Tensor& positions, RandomKey key);

  const Share& share_;
  TargetRelation target_;
  std::shared_ptr<const EventHistory> history_;
  std::optional<DestinationPool> pool_;
  int64_t negatives_per_edge_ = 0;
};

// Scores all sources of a batch against the same candidates: by default, the unique destinations of the
// global batch. The examples must have no times. `share` must outlive the sampler.
class SharedCandidateSampler {
 public:
  // The columns of the result.
  enum Column {
    // The positions in the seeds of the unique local sources, and of the candidates.
    kSourceRows,
    kCandidateRows,
    // float32: the logarithm of each candidate's probability of being one.
    kLogProbabilities,
    // bool, candidates x sources: whether the pair is a training edge. Only with `finds_edges`.
    kIsLinked
  };

  // `edge_count` is the number of training examples.
  SharedCandidateSampler(const Share& share, const TargetRelation& target, int64_t edge_count,
                         bool finds_edges);

  // Collective. Makes every node of `pool` a candidate in every step.
  void use_all_candidates(const Group& group, const DestinationPool& pool);

  // Collective. Each edge's targets are the index of its source and that of its destination among the
  // candidates. The edges of all ranks are excluded from message passing.
  SeedBatch operator()(const Group& group, const Examples& edges, RandomKey key) const;

 private:
  at::Tensor compute_log_probabilities(const Group& group, const at::Tensor& candidates,
                                       int64_t batch_size) const;
  at::Tensor find_linked_pairs(const Group& group, const at::Tensor& sources_by_rank,
                               const at::Tensor& candidates) const;

  const Share& share_;
  TargetRelation target_;
  int64_t edge_count_;
  bool finds_edges_;
  // float32: the expected number of an epoch's examples that have each local node as their destination.
  at::Tensor frequencies_;
  // Ascending. Set by use_all_candidates().
  at::Tensor all_candidates_;
};

}  // namespace shardsage
