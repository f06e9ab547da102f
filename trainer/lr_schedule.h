#pragma once

#include <shardsage/trainer/options.h>

namespace shardsage {

// The factor by which the base learning rate is multiplied at `step`, which counts from 0.
double compute_lr_factor(const TrainOptions& options, int64_t step, int64_t steps_per_epoch);

}  // namespace shardsage
