#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/sampler/link/key_positions.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

at::Tensor find_sorted_positions(const Group& group, const at::Tensor& keys) {
  const int64_t max_key =
      all_reduce_scalar<int64_t>(group, keys.numel() > 0 ? keys.max().item<int64_t>() : 0, ReduceOp::max);
  const AllToAllPlan plan(group, keys.div(max_key / group.size() + 1, "trunc").to(at::kInt));
  const at::Tensor order = plan.send(keys).argsort();
  const auto first_position =
      group.all_gather(to_tensor(std::vector{order.numel()})).slice(0, 0, group.rank()).sum().item<int64_t>();
  const at::Tensor positions = allocate_pooled(order.sizes(), at::kLong);
  const auto out = as_span<int64_t>(positions);
  for (int64_t position = first_position; const int64_t i : as_span<const int64_t>(order))
    out[i] = position++;
  return plan.reply({{}, {positions}}).values[0];
}

}  // namespace shardsage
