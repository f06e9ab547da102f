#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/tensor/gather.h>

namespace shardsage {

at::Tensor reorder_by_input_index(const Group& group, const Share& share, const at::Tensor& values) {
  const OwnerExchange exchange(group, share.ownership, share.input_indices);
  at::Tensor ordered = allocate_unpooled(values.sizes(), values.scalar_type());
  scatter_rows(ordered, exchange.get_requested_rows(), exchange.send(values));
  return ordered;
}

at::Tensor fetch_values(const Group& group, const Share& share, const at::Tensor& local_values,
                        const at::Tensor& positions) {
  return fetch_from_owners(group, share.ownership, {{}, {local_values}}, positions).values[0];
}

}  // namespace shardsage
