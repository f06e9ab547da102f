// Evaluation through the sampler, for graphs with times, to which layer-wise inference does not apply.
#pragma once

#include <shardsage/sampler/batching/batch.h>
#include <shardsage/sampler/sampler_options.h>

#include <functional>

namespace shardsage {

struct EvaluationOptions {
  SamplerOptions sampler;
  // The maximum number of seeds in a batch of one rank. It does not affect which edges a seed samples.
  int64_t batch_size = 1024;
  uint64_t seed = 0;
};

// Returns one row for each seed of a batch. `blocks` and `features` are on the group's device.
using BatchFunction = std::function<at::Tensor(const std::vector<Graph>& blocks, const Rows& features)>;

// Collective. Returns the result of `compute_outputs` for each of `seeds`, in their order, on the device of
// those results. `seeds` may be empty, remote or repeated, and `times` is as for sample_blocks(); both are on
// the host. A seed's sample depends only on `options`, its node and its time.
at::Tensor evaluate_seeds(const Group& group, const Share& share, const ShardedTable& features,
                          const at::Tensor& seeds, const at::Tensor& times, const EvaluationOptions& options,
                          const BatchFunction& compute_outputs);

}  // namespace shardsage
