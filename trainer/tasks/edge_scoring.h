#pragma once

#include <shardsage/sampler/link/link_sampler.h>
#include <shardsage/trainer/inference/model_runner.h>
#include <shardsage/trainer/tasks/scorer.h>

namespace shardsage {

// Collective. Scores `edges` through the sampler, and returns the flattened rows of Scorer::score_batch() in
// their order, on the host. The edges are grouped by a hash of their indices into batches of about
// `batch_size`, so the result does not depend on the ranks. `key` selects the negative samples.
at::Tensor score_sampled_edges(const Group& group, ModelRunner& runner, const Scorer& scorer,
                               LinkSampler sampler, const Examples& edges, int64_t batch_size,
                               RandomKey key = {});

}  // namespace shardsage
