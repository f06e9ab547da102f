#include <ATen/ops/addmm.h>
#include <ATen/ops/softplus.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/sampler/link/link_sampler.h>
#include <shardsage/trainer/tasks/link_loss.h>

namespace shardsage {
namespace {

// `margins` holds the score of a positive pair minus that of a negative one.
at::Tensor compute_pairwise_losses(LinkLoss loss, const at::Tensor& margins) {
  return loss == LinkLoss::bpr ? at::softplus(margins.neg()) : margins.sub(1).square();
}

// The softmax and the pairwise losses do not change if all scores of a source shift. The gradient of a bias
// would then be rounding error alone, which Adam amplifies until the result depends on the ranks.
at::Tensor compute_anchor_penalty(const at::Tensor& positive_scores) {
  constexpr double kWeight = 1e-3;
  return positive_scores.square().sum().mul(kWeight);
}

// A positive edge has the same weight as all its negative samples together.
at::Tensor sum_binary_losses(const at::Tensor& positive_logits, const at::Tensor& mean_negative_losses) {
  return at::softplus(positive_logits.neg()).sum().add(mean_negative_losses.sum()).div(2);
}

// Each row of `scores` is that of an edge, and then those of its negative samples.
at::Tensor compute_sampled_loss(LinkLoss loss, const Scorer& scorer, const at::Tensor& scores) {
  if (loss == LinkLoss::softmax) return scores.log_softmax(1).select(1, 0).sum().neg();
  if (loss != LinkLoss::bce)
    return compute_pairwise_losses(loss, scores.narrow(1, 0, 1).sub(scores.slice(1, 1))).mean(1).sum();
  const at::Tensor logits = scorer.compute_logits(scores);
  return sum_binary_losses(logits.select(1, 0), at::softplus(logits.slice(1, 1)).mean(1));
}

// The mean in each column of a loss that is quadratic in scores - is_linked, but only linear where a score is
// far too high. Such a pair is often a missing edge, which a quadratic loss would train the model to deny.
at::Tensor compute_huber_losses(const at::Tensor& scores, const at::Tensor& is_linked) {
  constexpr double kMaxResidual = 0.25;
  const at::Tensor residuals = is_linked.to(at::kFloat).neg_().add_(scores.detach());
  const at::Tensor slopes = residuals.clamp_max(kMaxResidual);
  at::Tensor losses = residuals.sub_(slopes, /*alpha=*/0.5).mul_(slopes).mean(0);
  set_backward(losses, {scores}, {slopes}, [](const BackwardContext& context) {
    return std::vector{context.saved[0].mul_(context.grad_output.div(context.saved[0].size(0)))};
  });
  return losses;
}

// The mean in each column of the `losses` that are not masked.
at::Tensor compute_masked_means(const at::Tensor& losses, const at::Tensor& mask) {
  return losses.masked_fill(mask, 0).sum(0).div(mask.logical_not().sum(0).clamp_min(1));
}

at::Tensor compute_candidate_loss(LinkLoss loss, const TargetRelation& target, const Scorer& scorer,
                                  const at::Tensor& outputs, const Examples& batch) {
  using enum SharedCandidateSampler::Column;
  const at::Tensor& source_rows = batch.columns[kSourceRows];
  const at::Tensor& candidate_rows = batch.columns[kCandidateRows];
  const at::Tensor sources = scorer.transform_sources(outputs.index_select(0, source_rows));
  const at::Tensor candidates = scorer.transform_destinations(outputs.index_select(0, candidate_rows));
  const at::Tensor source_indices = batch.targets.select(1, 0).to(at::kLong);
  const at::Tensor destination_indices = batch.targets.select(1, 1).to(at::kLong);
  if (loss == LinkLoss::softmax) {
    // The correction makes the sum over the sampled candidates estimate that over all nodes.
    at::Tensor logits = at::addmm(batch.columns[kLogProbabilities].neg(), sources, candidates.t());
    if (!target.is_bipartite())
      logits = logits.masked_fill(source_rows.unsqueeze(1).eq(candidate_rows), -1e9);
    const at::Tensor positions = source_indices.mul(candidates.size(0)).add_(destination_indices);
    return logits.log_softmax(1).flatten().index_select(0, positions).sum().neg();
  }
  const at::Tensor scores = candidates.mm(sources.t());
  if (loss == LinkLoss::huber)
    return compute_huber_losses(scores, batch.columns[kIsLinked]).index_select(0, source_indices).sum();
  const at::Tensor mask = batch.columns[kIsLinked].logical_or(candidate_rows.unsqueeze(1).eq(source_rows));
  const at::Tensor positives =
      scores.flatten().index_select(0, destination_indices.mul(sources.size(0)).add_(source_indices));
  if (loss == LinkLoss::bce) {
    const at::Tensor negative_losses =
        compute_masked_means(at::softplus(scorer.compute_logits(scores)), mask);
    return sum_binary_losses(scorer.compute_logits(positives),
                             negative_losses.index_select(0, source_indices));
  }
  const at::Tensor margins = positives.sub(scores.index_select(1, source_indices));
  return compute_masked_means(compute_pairwise_losses(loss, margins), mask.index_select(1, source_indices))
      .sum();
}

}  // namespace

at::Tensor compute_link_loss(const LinkOptions& options, const TargetRelation& target, const Scorer& scorer,
                             const at::Tensor& outputs, const Examples& batch) {
  const bool needs_anchor =
      options.loss != LinkLoss::bce && options.loss != LinkLoss::huber && !scorer.is_bounded();
  if (options.negative_sampling == NegativeSampling::uniform) {
    const at::Tensor scores = scorer.score_batch(outputs, batch);
    const at::Tensor loss = compute_sampled_loss(options.loss, scorer, scores);
    return needs_anchor ? loss.add(compute_anchor_penalty(scores.select(1, 0))) : loss;
  }
  at::Tensor loss = compute_candidate_loss(options.loss, target, scorer, outputs, batch);
  if (!needs_anchor) return loss;
  const auto gather_endpoints = [&](SharedCandidateSampler::Column column, int64_t endpoint) {
    return outputs.index_select(0, batch.columns[column].index_select(0, batch.targets.select(1, endpoint)));
  };
  return loss.add(compute_anchor_penalty(
      scorer(gather_endpoints(SharedCandidateSampler::kSourceRows, 0),
             gather_endpoints(SharedCandidateSampler::kCandidateRows, 1).unsqueeze(1))));
}

}  // namespace shardsage
