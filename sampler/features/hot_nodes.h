// Estimates which remote rows a rank will request most often. Counting requests in simulated epochs would
// need many epochs to rank the rarely used rows, so expected counts are propagated from the seeds through the
// hops instead.
#pragma once

#include <shardsage/sampler/share.h>

namespace shardsage {

// Accumulates a weight for each node id.
class NodeWeights {
 public:
  NodeWeights();

  void add(const at::Tensor& ids, const at::Tensor& weights);

  // Up to `count` ids and their total weights, in descending order of weight.
  std::pair<at::Tensor, at::Tensor> select_top_k(int64_t count);

 private:
  void merge();

  // Element 0 of each vector holds the merged result; later elements are pending.
  std::vector<at::Tensor> ids_;
  std::vector<at::Tensor> weights_;
  int64_t unmerged_count_ = 0;
};

// Collective. Returns up to `count` remote nodes. `seeds` holds the expected number of times per step that
// each node is a seed of this rank.
at::Tensor find_hot_nodes(const Group& group, const Share& share, NodeWeights seeds,
                          const std::vector<int64_t>& fanout, int64_t count);

}  // namespace shardsage
