#include <ATen/ops/_unique2.h>
#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/inference/selection.h>

namespace shardsage {

NodeSelection::NodeSelection(Group group, const Share& share, std::span<const int32_t> node_types)
    : group_(std::move(group)) {
  // For each node type, its output rows minus its input indices.
  std::vector<std::optional<int64_t>> offsets(share.manifest.node_types.size());
  for (const int32_t type : node_types) {
    const NodeTypeInfo& info = share.manifest.node_types[type];
    offsets[type] = size_ - info.first_input_index;
    ranges_.push_back({size_, info.first_input_index});
    size_ += info.node_count;
  }
  const auto types = as_span<const int32_t>(share.node_types);
  const auto get_offset = [&](int64_t row) { return offsets[types.empty() ? 0 : types[row]]; };
  rows_ =
      find_positions(share.ownership.node_count, [&](int64_t row) { return get_offset(row).has_value(); });
  const auto rows = as_span<const Row>(rows_);
  const auto input_indices = as_span<const InputIndex>(share.input_indices);
  const at::Tensor output_rows = tabulate<int32_t>(
      rows.size(), [&](int64_t i) { return input_indices[rows[i]] + *get_offset(rows[i]); });
  row_positions_ = output_rows.argsort().to(at::kInt);
  output_rows_ = gather_rows(output_rows, row_positions_);
}

NodeSelection::NodeSelection(Group group, const Share& share, const at::Tensor& input_indices,
                             Duplicates duplicates)
    : group_(std::move(group)), input_indices_(input_indices), size_(input_indices.numel()) {
  const at::Tensor found = IdHashMap(share.input_indices).find(input_indices.clamp_min(0));
  output_rows_ = find_positions(found.ge(0).logical_and_(input_indices.ge(0)));
  rows_ = gather_rows(found, output_rows_);
  if (duplicates == Duplicates::keep) {
    row_positions_ = make_range(0, rows_.numel());
    return;
  }
  const auto [rows, positions, unused] = at::_unique2(rows_, /*sorted=*/true, /*return_inverse=*/true);
  rows_ = rows;
  row_positions_ = positions.to(at::kInt);
}

at::Tensor NodeSelection::list_input_indices(int64_t begin, int64_t count) const {
  if (input_indices_.defined()) return input_indices_.narrow(0, begin, count);
  return tabulate<InputIndex>(count, [&](int64_t i) {
    const Range& range =
        *std::prev(std::ranges::upper_bound(ranges_, begin + i, {}, &Range::first_output_row));
    return range.first_input_index + begin + i - range.first_output_row;
  });
}

void NodeSelection::for_each_chunk(int64_t dimension, const std::function<void(const Chunk&)>& body) const {
  constexpr int64_t kSelectionChunkElements = 1 << 21;
  const int64_t chunk_size = ceil_div(kSelectionChunkElements, dimension);
  const auto output_rows = as_span<const int32_t>(output_rows_);
  for (int64_t output_begin = 0; output_begin < size_; output_begin += chunk_size) {
    const int64_t count = std::min(chunk_size, size_ - output_begin);
    const int64_t begin = std::ranges::lower_bound(output_rows, output_begin) - output_rows.begin();
    const int64_t end = std::ranges::lower_bound(output_rows, output_begin + count) - output_rows.begin();
    const AllToAllPlan to_rank_zero(group_, allocate_pooled({end - begin}, at::kInt).zero_());
    body({output_begin, count, to_rank_zero, row_positions_.slice(0, begin, end),
          to_rank_zero.send(output_rows_.slice(0, begin, end)).sub(output_begin)});
  }
}

void NodeSelection::stream_to_rank_zero(
    const at::Tensor& values, const std::function<void(const at::Tensor&, const at::Tensor&)>& sink) const {
  for_each_chunk(values.size(1), [&](const Chunk& chunk) {
    const at::Tensor rows = chunk.to_rank_zero.send(gather_rows(values, chunk.row_positions));
    if (group_.rank() > 0) return;
    const at::Tensor ordered = allocate_pooled(rows.sizes());
    scatter_rows(ordered, chunk.received_positions, rows);
    sink(list_input_indices(chunk.output_begin, chunk.count), ordered);
  });
}

void NodeSelection::fill_from_rank_zero(const at::Tensor& values,
                                        const std::function<void(const at::Tensor&)>& source) const {
  for_each_chunk(values.size(1), [&](const Chunk& chunk) {
    const at::Tensor ordered = allocate_pooled({group_.rank() == 0 ? chunk.count : 0, values.size(1)});
    if (group_.rank() == 0) source(ordered);
    scatter_rows(values, chunk.row_positions,
                 chunk.to_rank_zero.reply({{}, {gather_rows(ordered, chunk.received_positions)}}).values[0]);
  });
}

}  // namespace shardsage
