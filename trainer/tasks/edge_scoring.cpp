#include <ATen/core/grad_mode.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/edge_scoring.h>

namespace shardsage {

at::Tensor score_sampled_edges(const Group& group, ModelRunner& runner, const Scorer& scorer,
                               LinkSampler sampler, const Examples& edges, int64_t batch_size,
                               RandomKey key) {
  const at::NoGradGuard no_grad;
  const int64_t batch_count = std::max<int64_t>(1, ceil_div(edges.global_count, batch_size));
  const auto indices = as_span<const int64_t>(edges.indices);
  const at::Tensor batch_indices = tabulate<int32_t>(
      indices.size(), [&](int64_t i) { return RandomKey(indices[i]).uniform_int(batch_count); });
  const Csr batches = coo_to_csr(batch_indices, make_range(0, std::ssize(indices)), batch_count);
  const auto indptr = as_span<const int64_t>(batches.indptr);
  at::Tensor scores;
  for (int64_t i = 0; i < batch_count; ++i) {
    const at::Tensor rows = batches.indices.slice(0, indptr[i], indptr[i + 1]);
    const SeedBatch batch = sampler(group,
                                    {batch_size, gather_rows(edges.indices, rows),
                                     gather_rows(edges.seeds, rows), gather_rows(edges.targets, rows),
                                     edges.times.defined() ? gather_rows(edges.times, rows) : at::Tensor()},
                                    key);
    const at::Tensor batch_scores =
        scorer.score_batch(runner.run_batch(batch), batch.examples).flatten(1).cpu();
    if (i == 0) scores = allocate_pooled({std::ssize(indices), batch_scores.size(1)});
    scatter_rows(scores, rows, batch_scores.contiguous());
  }
  return scores;
}

}  // namespace shardsage
