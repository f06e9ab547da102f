#include <shardsage/tensor/cuda/launch.h>
#include <shardsage/trainer/embedding/adagrad.h>

namespace shardsage::gpu {

void apply_adagrad(c10::Device device, const AdagradStep& step) {
  for_each(device, step.row_count, [=] SHARDSAGE_DEVICE(int64_t i) { step.accumulate(i); });
  for_each(device, step.row_count * step.dimension, [=] SHARDSAGE_DEVICE(int64_t element) {
    const int64_t i = element / step.dimension;
    step.update_element(i, element % step.dimension, step.compute_rate(i));
  });
}

}  // namespace shardsage::gpu
