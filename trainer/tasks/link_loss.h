#pragma once

#include <shardsage/trainer/tasks/scorer.h>

namespace shardsage {

// The sum of LinkOptions::loss over the local edges of `batch`, given the model's `outputs` for its seeds.
// `batch` comes from LinkSampler with NegativeSampling::uniform, and otherwise from SharedCandidateSampler.
at::Tensor compute_link_loss(const LinkOptions& options, const TargetRelation& target, const Scorer& scorer,
                             const at::Tensor& outputs, const Examples& batch);

}  // namespace shardsage
