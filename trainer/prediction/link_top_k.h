// Exact top-K search over the scores of a block of sources against one rank's candidates.
#pragma once

#include <shardsage/base/index_types.h>
#include <shardsage/comm/group.h>
#include <shardsage/nn/kernels/cpu/matmul.h>
#include <shardsage/tensor/csr.h>

#include <span>
#include <vector>

namespace shardsage {

// The operand of TopKSearch::add_dot_products(): the candidates' embeddings, in blocks that fit the cache.
std::vector<kernels::PackedMatrix> pack_candidates(const at::Tensor& embeddings);

// Keeps, for each source, the `top_count` candidates with the highest scores. Ties are broken by the lower
// input index.
class TopKSearch {
 public:
  struct Entry {
    float score;
    InputIndex input_index;
  };

  // `candidates` holds ascending input indices. `excluded` has a row for each source, with the ascending
  // positions in `candidates` that it skips.
  TopKSearch(int64_t top_count, const at::Tensor& candidates, Csr excluded);

  // Adds a matrix of scores, of the sources from `first_source` on and the candidates from `first_candidate`
  // on. Each source must get its candidates in ascending order.
  void add_scores(int64_t first_source, int64_t first_candidate, const at::Tensor& scores);
  // Adds the dot products of all sources with all candidates. Each tile is searched while it is in cache.
  void add_dot_products(const at::Tensor& sources, const std::vector<kernels::PackedMatrix>& blocks);
  // Collective. Rank 0 gets the best entries of all ranks.
  void merge_on_rank_zero(const Group& group);

  // Best first.
  std::vector<Entry> get_sorted_entries(int64_t source) const;

 private:
  void add_row(int64_t source, int64_t first_candidate, std::span<const float> scores);
  void push(int64_t source, Entry entry);

  size_t top_count_;
  at::Tensor candidates_;
  Csr excluded_;
  // The worst entry of a heap is at its front.
  std::vector<std::vector<Entry>> heaps_;
  // The score that a source's next candidate must exceed.
  std::vector<float> thresholds_;
};

}  // namespace shardsage
