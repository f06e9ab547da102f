#pragma once

#include <shardsage/sampler/share.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

class Model;

ShareOptions make_share_options(const TrainOptions& options, const Manifest& manifest);

// The options with which training, and evaluation in time, sample blocks for the first `layer_count` layers
// of `model`.
SamplerOptions make_sampler_options(const TrainOptions& options, Model& model, int64_t layer_count,
                                    const ShardedTable& inputs);

}  // namespace shardsage
