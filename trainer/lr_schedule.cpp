#include <shardsage/trainer/lr_schedule.h>

#include <cmath>
#include <numbers>

namespace shardsage {

double compute_lr_factor(const TrainOptions& options, int64_t step, int64_t steps_per_epoch) {
  if (step < options.warmup_steps) return (step + 1.0) / options.warmup_steps;
  if (options.lr_schedule == LrSchedule::constant) return 1;
  const double end_step = options.epochs ? 1.0 * *options.epochs * steps_per_epoch : *options.max_steps;
  const double decay_fraction = (step - options.warmup_steps) / (end_step - options.warmup_steps);
  return options.lr_schedule == LrSchedule::linear ? 1 - decay_fraction
                                                   : (1 + std::cos(std::numbers::pi * decay_fraction)) / 2;
}

}  // namespace shardsage
