#include <shardsage/base/error.h>
#include <shardsage/base/json_fields.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/sampler/features/normalize.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

constexpr int64_t kChunkElements = 1 << 20;

// Each column's sum of (x - center) ^ power over all ranks. Sparse rows contribute only their stored entries.
at::Tensor compute_column_moments(const Group& group, const ShardedTable& features, const at::Tensor& center,
                                  int power) {
  at::Tensor sums = center.new_zeros(center.sizes());
  const at::Tensor& values = features.local_rows().values.back();
  const int64_t chunk_size =
      features.is_sparse() ? kChunkElements : ceil_div(kChunkElements, features.dimension());
  for (int64_t begin = 0; begin < values.size(0); begin += chunk_size) {
    const at::Tensor chunk = values.slice(0, begin, begin + chunk_size).to(at::kDouble);
    if (features.is_sparse()) {
      const at::Tensor columns = features.local_rows().values[0].slice(0, begin, begin + chunk_size);
      sums.index_add_(0, columns, chunk.sub(center.index_select(0, columns)).pow(power));
    } else {
      sums.add_(chunk.sub(center).pow(power).sum(0));
    }
  }
  group.all_reduce(sums);
  return sums;
}

std::vector<float> to_floats(const at::Tensor& tensor) {
  const at::Tensor floats = tensor.to(at::kFloat);
  return {floats.const_data_ptr<float>(), floats.const_data_ptr<float>() + floats.numel()};
}

void normalize_row(std::span<float> row, const int32_t* columns, const Normalization& normalization) {
  double l1_norm = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    const size_t column = columns != nullptr ? columns[i] : i;
    if (!normalization.shift.empty()) row[i] -= normalization.shift[column];
    if (!normalization.scale.empty()) row[i] *= normalization.scale[column];
    l1_norm += std::abs(row[i]);
  }
  if (!normalization.rows || l1_norm == 0) return;
  for (float& value : row) value /= l1_norm;
}

Normalization standardize_typed_columns(const Group& group, const ShardedTable& features,
                                        const at::Tensor& rows) {
  const IdsByType grouped = rows.defined() ? features.group_local_rows(rows) : IdsByType();
  Normalization result;
  for (int64_t type = 0; type < std::ssize(features.type_tables()); ++type) {
    const ShardedTable& table = features.type_tables()[type];
    const Normalization part =
        standardize_columns(group, table, rows.defined() ? grouped.slice(grouped.type_rows, type) : rows);
    std::ranges::copy(part.scale, std::back_inserter(result.scale));
    std::ranges::copy(part.shift, std::back_inserter(result.shift));
    result.shift.resize(result.scale.size());
  }
  return result;
}

ShardedTable normalize_typed_table(const ShardedTable& features, const Normalization& normalization) {
  std::vector<ShardedTable> tables = features.type_tables();
  int64_t first_column = 0;
  for (ShardedTable& table : tables) {
    const int64_t dimension = table.dimension();
    if (dimension == 0) continue;
    const auto slice_columns = [&](const std::vector<float>& values) {
      if (values.empty()) return values;
      require(first_column + dimension <= std::ssize(values),
              "the normalization has {} columns, but the node types have more", values.size());
      return std::vector(values.begin() + first_column, values.begin() + first_column + dimension);
    };
    Normalization part{normalization.rows, slice_columns(normalization.shift),
                       slice_columns(normalization.scale)};
    // A shift would make sparse features dense.
    if (std::ranges::count(part.shift, 0.0F) == dimension) part.shift.clear();
    table = normalize(table, table.ownership(), part);
    first_column += dimension;
  }
  return features.with_type_tables(std::move(tables));
}

}  // namespace

SHARDSAGE_DEFINE_JSON(Normalization, {
  field("rows", record.rows);
  field("shift", record.shift);
  field("scale", record.scale);
})

Normalization standardize_columns(const Group& group, const ShardedTable& features, const at::Tensor& rows) {
  if (features.is_typed()) return standardize_typed_columns(group, features, rows);
  if (features.dimension() == 0) return {};
  if (rows.defined())
    return standardize_columns(
        group, {features.ownership(), gather_rows(features.local_rows(), rows), features.dimension()});
  const at::Tensor node_count = to_tensor(
      std::vector{std::max<int64_t>(1, all_reduce_scalar(group, features.local_rows().row_count()))});
  const at::Tensor zeros = allocate_pooled({features.dimension()}, at::kDouble).zero_();
  const at::Tensor mean = compute_column_moments(group, features, zeros, 1).div(node_count);
  const at::Tensor implicit_zero_counts = node_count.sub(compute_column_moments(group, features, zeros, 0));
  const at::Tensor standard_deviation = compute_column_moments(group, features, mean, 2)
                                            .addcmul(implicit_zero_counts, mean.square())
                                            .div(node_count)
                                            .sqrt();
  const at::Tensor is_constant = standard_deviation.le(mean.abs().mul(1e-9));
  return {.shift = features.is_sparse() ? std::vector<float>() : to_floats(mean),
          .scale = to_floats(standard_deviation.reciprocal().masked_fill(is_constant, 1))};
}

ShardedTable normalize(ShardedTable features, const Ownership& ownership,
                       const Normalization& normalization) {
  if (!normalization.rows && normalization.scale.empty()) return features;
  if (features.is_typed()) return normalize_typed_table(features, normalization);
  const int64_t dimension = features.dimension();
  Ragged local_rows = features.local_rows();
  if (local_rows.values[0].scalar_type() == at::kHalf ||
      (features.is_sparse() && !normalization.shift.empty())) {
    const at::Tensor dense = features.is_sparse()
                                 ? features.select_local_rows(make_range(0, local_rows.row_count())).tensor()
                                 : local_rows.values[0];
    local_rows = {{}, {allocate_unpooled(dense.sizes()).copy_(dense)}};
  }
  const auto values = as_span<float>(local_rows.values.back());
  const auto indptr = as_span<const int64_t>(local_rows.indptr);
  const int32_t* columns = indptr.empty() ? nullptr : local_rows.values[0].const_data_ptr<int32_t>();
  parallel_for(local_rows.row_count(), 256, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (indptr.empty()) {
        normalize_row(values.subspan(row * dimension, dimension), nullptr, normalization);
      } else {
        normalize_row(values.subspan(indptr[row], indptr[row + 1] - indptr[row]), columns + indptr[row],
                      normalization);
      }
    }
  });
  return {ownership, local_rows, dimension};
}

}  // namespace shardsage
