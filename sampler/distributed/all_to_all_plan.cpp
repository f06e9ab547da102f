#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/tensor/csr.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

namespace shardsage {
namespace {

// The number of CSR entries for each rank, where rank r has the next row_counts[r] rows of `indptr`.
Counts count_entries_by_rank(const at::Tensor& indptr, const Counts& row_counts) {
  std::vector<Row> bounds{0};
  for (const int64_t count : row_counts) bounds.push_back(bounds.back() + count);
  const at::Tensor entries =
      read_to_host(gather_rows(indptr, to_device(to_tensor(bounds), indptr.device()))).diff();
  return {entries.const_data_ptr<int64_t>(), entries.const_data_ptr<int64_t>() + entries.numel()};
}

}  // namespace

AllToAllPlan::AllToAllPlan(Group group, const at::Tensor& destinations) : group_(std::move(group)) {
  if (group_.size() == 1) return;
  const Csr by_rank = coo_to_csr(destinations, destinations, group_.size());
  order_ = by_rank.edge_ids;
  send_counts_ = count_entries_by_rank(by_rank.indptr, Counts(group_.size(), 1));
  receive_counts_ = group_.all_to_all(send_counts_);
}

at::Tensor AllToAllPlan::send(const at::Tensor& rows) const {
  return order_.defined() ? group_.all_to_all(gather_rows(rows, order_), send_counts_, receive_counts_)
                          : rows;
}

Ragged AllToAllPlan::reply(const Ragged& rows) const {
  if (!order_.defined()) return rows;
  Ragged replies;
  Counts reply_send_counts = receive_counts_;
  Counts reply_receive_counts = send_counts_;
  if (rows.indptr.defined()) {
    replies.indptr = compute_indptr(
        group_.all_to_all(rows.indptr.diff().to(at::kInt), reply_send_counts, reply_receive_counts));
    reply_send_counts = count_entries_by_rank(rows.indptr, reply_send_counts);
    reply_receive_counts = count_entries_by_rank(replies.indptr, reply_receive_counts);
  }
  for (const at::Tensor& values : rows.values)
    replies.values.push_back(group_.all_to_all(values, reply_send_counts, reply_receive_counts));
  const at::Tensor positions = allocate_pooled(order_.sizes(), at::kInt, order_.device());
  scatter_rows(positions, order_, make_range(0, order_.numel(), order_.device()));
  return gather_rows(replies, positions);
}

}  // namespace shardsage
