#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/tensor/gather.h>

namespace shardsage {
OwnerExchange::OwnerExchange(const Group& group, const Ownership& ownership, const at::Tensor& ids)
    : plan_(group, group.size() > 1 ? ownership.find_owners(ids) : at::Tensor()),
      requested_rows_(plan_.send(ids)) {
  if (ownership.first_id > 0) requested_rows_ = requested_rows_.sub(ownership.first_id);
}

Ragged fetch_from_owners(const Group& group, const Ownership& ownership, const Ragged& local_rows,
                         const at::Tensor& ids) {
  const OwnerExchange exchange(group, ownership, ids);
  return exchange.reply(gather_rows(local_rows, exchange.get_requested_rows()));
}

}  // namespace shardsage
