// Metrics that rank each source's held-out destinations among all nodes of their type.
#pragma once

#include <shardsage/trainer/tasks/scorer.h>

#include <nlohmann/json.hpp>

namespace shardsage {

// The destinations that a source has in the split itself or in an earlier one are not counted against it.
// On a large graph, the sources are a fixed random sample. All calls are collective.
class RankingEvaluation {
 public:
  // `share` must outlive this object.
  RankingEvaluation(const Group& group, const Share& share, const TargetRelation& target, Split split,
                    uint64_t seed);

  // The fraction of the sources that are evaluated.
  double get_source_fraction() const { return source_fraction_; }

  // recall@K and ndcg@K, which are means over the sources, and filtered_mrr, a mean over the edges.
  // `embeddings` has a row for each local node, on the host.
  nlohmann::json evaluate(const Scorer& scorer, const at::Tensor& embeddings, int64_t cutoff) const;

 private:
  at::Tensor count_higher_candidates(const Scorer& scorer, const at::Tensor& embeddings) const;

  const Group& group_;
  const Share& share_;
  double source_fraction_ = 1;
  at::Tensor candidate_rows_;
  // The same on all ranks: the ascending source ids, and the distinct destination ids of each.
  at::Tensor sources_;
  Csr targets_;
  Csr excluded_;
};

}  // namespace shardsage
