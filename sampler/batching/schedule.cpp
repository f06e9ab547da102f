#include <shardsage/sampler/batching/schedule.h>
#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

// Applies `transform` to each tensor of `examples`.
Examples map_examples(Examples examples, const TensorMap& transform) {
  for (at::Tensor* column : {&examples.indices, &examples.seeds, &examples.targets, &examples.times}) {
    if (column->defined()) *column = transform(*column);
  }
  for (at::Tensor& column : examples.columns) column = transform(column);
  return examples;
}

Examples select_examples(const Examples& examples, const at::Tensor& rows) {
  return map_examples(examples, [&](const at::Tensor& column) { return gather_rows(column, rows); });
}

Examples sort_by_index(const Examples& examples) {
  return select_examples(examples, examples.indices.argsort().to(at::kInt));
}

// Appends the rank that processes each of this rank's examples in one step. rank_counts[r] is the number of
// the step's examples that rank r owns.
void append_step_assignments(const Counts& rank_counts, int rank, std::vector<int32_t>& target_ranks) {
  const int64_t rank_count = std::ssize(rank_counts);
  const int64_t total = std::reduce(rank_counts.begin(), rank_counts.end());
  const auto compute_surplus = [&](int64_t r) {
    return rank_counts[r] - (total + rank_count - 1 - r) / rank_count;
  };
  target_ranks.insert(target_ranks.end(), rank_counts[rank] - std::max<int64_t>(0, compute_surplus(rank)),
                      rank);
  // The surplus examples of all ranks, in rank order, fill the deficits of all ranks, in rank order.
  int64_t begin = 0;
  for (int r = 0; r < rank; ++r) begin += std::max<int64_t>(0, compute_surplus(r));
  const int64_t end = begin + compute_surplus(rank);
  for (int64_t target_rank = 0, deficit_end = 0; target_rank < rank_count && begin < end; ++target_rank) {
    deficit_end += std::max<int64_t>(0, -compute_surplus(target_rank));
    for (; begin < std::min(deficit_end, end); ++begin) target_ranks.push_back(target_rank);
  }
}

at::Tensor assign_target_ranks(const Group& group, const Examples& local_examples, int64_t batch_size) {
  const int64_t step_count = ceil_div(local_examples.global_count, batch_size);
  std::vector<int32_t> counts(step_count);
  for (const int64_t position : as_span<const int64_t>(local_examples.indices))
    ++counts[position / batch_size];
  const at::Tensor all_counts = group.all_gather(to_tensor(counts));
  const auto gathered_counts = as_span<const int32_t>(all_counts);
  std::vector<int32_t> target_ranks;
  Counts rank_counts(group.size());
  for (int64_t step = 0; step < step_count; ++step) {
    for (size_t rank = 0; rank < rank_counts.size(); ++rank)
      rank_counts[rank] = gathered_counts[rank * step_count + step];
    append_step_assignments(rank_counts, group.rank(), target_ranks);
  }
  return to_tensor(target_ranks);
}

}  // namespace

Examples labelled_nodes(const Share& share, Split split) {
  Examples examples;
  if (const LocalTargets& targets = share.targets; targets.nodes.defined()) {
    examples = select_examples({share.manifest.targets.count(split), targets.split_positions, targets.nodes,
                                targets.labels, targets.times},
                               find_positions(targets.splits.eq(static_cast<int64_t>(split))));
  } else {
    const Manifest& manifest = share.manifest;
    const int64_t count = split == Split::train   ? manifest.train_node_count
                          : split == Split::valid ? manifest.valid_node_count
                                                  : manifest.test_node_count;
    const at::Tensor rows = share.find_split_rows(split);
    examples = select_examples({count, share.split_positions, {}, share.labels, share.node_times}, rows);
    examples.seeds = share.to_node_ids(rows);
  }
  examples.indices = examples.indices.to(at::kLong);
  return examples;
}

Schedule::Schedule(const Group& group, const Examples& local_examples, int64_t batch_size, RandomKey key)
    : batch_size_(batch_size) {
  const Permutation permutation(key, local_examples.global_count);
  const auto indices = as_span<const int64_t>(local_examples.indices);
  Examples shuffled = local_examples;
  shuffled.indices = tabulate<int64_t>(indices.size(), [&](int64_t i) { return permutation(indices[i]); });
  shuffled = sort_by_index(shuffled);
  if (group.size() == 1) {
    local_examples_ = std::move(shuffled);
    return;
  }
  const AllToAllPlan plan(group, assign_target_ranks(group, shuffled, batch_size));
  local_examples_ =
      sort_by_index(map_examples(shuffled, [&](const at::Tensor& column) { return plan.send(column); }));
}

Examples Schedule::get_local_batch(int64_t step) const {
  const auto positions = as_span<const int64_t>(local_examples_.indices);
  const int64_t batch_begin = step * batch_size_;
  const int64_t global_count = std::min(batch_size_, local_examples_.global_count - batch_begin);
  const int64_t begin = std::ranges::lower_bound(positions, batch_begin) - positions.begin();
  const int64_t end = std::ranges::lower_bound(positions, batch_begin + global_count) - positions.begin();
  Examples batch =
      map_examples(local_examples_, [&](const at::Tensor& column) { return column.slice(0, begin, end); });
  batch.global_count = global_count;
  batch.indices = batch.indices.sub(batch_begin);
  return batch;
}

}  // namespace shardsage
