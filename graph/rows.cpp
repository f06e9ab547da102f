#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>
#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/graph/rows.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

struct Rows::Cache {
  std::vector<at::Tensor> dependencies;
  at::Tensor result;
  // The last result of slice_first(), cached so that the transpose of its pattern is built only once.
  Rows sparse_slice;
};

namespace {

int64_t read_row_offset(const Graph& pattern, int64_t row) {
  const auto read_offset = [&] { return std::vector{read_to_host(pattern.in_csr().indptr[row])}; };
  return pattern.get_or_compute(fmt::format("offset {}", row), read_offset)[0].item<int64_t>();
}

at::Tensor gather_view_on_gpu(const Rows& view) {
  const at::Tensor& index = view.index();
  const int64_t local_row_count = view.table().size(0);
  if (!view.remote_table().defined() || view.remote_table().size(0) == 0)
    return gather_rows(view.table(), index);
  at::Tensor remote_rows = gather_rows(view.remote_table(), index.sub(local_row_count).clamp_min_(0));
  if (local_row_count == 0) return remote_rows;
  return at::where(index.lt(local_row_count).unsqueeze(1),
                   gather_rows(view.table(), index.clamp_max(local_row_count - 1)), remote_rows);
}

}  // namespace

Rows::Rows(at::Tensor tensor) {
  require(tensor.dim() == 2, "node features must be a matrix with one row per node, but have shape {}",
          tensor.sizes());
  if (tensor.layout() == at::kStrided) {
    table_ = std::move(tensor);
    return;
  }
  const at::Tensor csr = tensor.to_sparse_csr();
  *this =
      sparse({csr.crow_indices().to(at::kLong), csr.col_indices().to(at::kInt)}, csr.values(), csr.size(1));
}

Rows Rows::view(at::Tensor table, at::Tensor remote_table, at::Tensor index) {
  Rows rows(std::move(table));
  rows.remote_table_ = std::move(remote_table);
  rows.index_ = std::move(index);
  return rows;
}

Rows Rows::sparse(Csr pattern, at::Tensor values, int64_t column_count) {
  Rows rows;
  rows.table_ = std::move(values);
  rows.pattern_ = std::make_shared<Graph>(Graph::Kind::bipartite, std::move(pattern), column_count);
  return rows;
}

Rows Rows::typed(std::vector<Rows> parts, at::Tensor index) {
  require(!parts.empty() &&
              std::ranges::all_of(parts, [](const Rows& part) { return part.defined() && !part.is_typed(); }),
          "typed rows need at least one part, and each part must be defined and untyped");
  Rows rows;
  rows.parts_ = std::make_shared<const std::vector<Rows>>(std::move(parts));
  rows.index_ = std::move(index);
  return rows;
}

int64_t Rows::size() const {
  if (is_sparse()) return pattern_->num_dst();
  return index_.defined() ? index_.numel() : table_.size(0);
}

int64_t Rows::width() const {
  if (is_typed()) return std::ranges::max(parts(), {}, &Rows::width).width();
  return is_sparse() ? pattern_->num_src() : table_.size(1);
}

bool Rows::requires_grad() const {
  return is_typed() ? std::ranges::any_of(parts(), &Rows::requires_grad) : table_.requires_grad();
}

Rows Rows::slice_first(int64_t count) const {
  // This read must precede the early returns: in a ReadPipeline the number of reads may not depend on the
  // data.
  const int64_t entry_count = is_sparse() ? read_row_offset(*pattern_, count) : 0;
  if (count == size()) return *this;
  if (is_typed()) return typed(parts(), index_.narrow(0, 0, count));
  if (is_view()) return view(table_, remote_table_, index_.narrow(0, 0, count));
  if (!is_sparse()) return table_.narrow(0, 0, count);
  if (is_constant() && cache_->sparse_slice.defined() && cache_->sparse_slice.size() == count) {
    return cache_->sparse_slice;
  }
  const Csr& csr = pattern_->in_csr();
  Rows rows = sparse({csr.indptr.narrow(0, 0, count + 1), csr.indices.narrow(0, 0, entry_count)},
                     table_.narrow(0, 0, entry_count), width());
  if (is_constant()) cache_->sparse_slice = rows;
  return rows;
}

at::Tensor Rows::tensor() const {
  if (is_typed()) {
    std::vector<at::Tensor> padded_parts;
    for (const Rows& part : parts())
      padded_parts.push_back(at::constant_pad_nd(part.tensor(), {0, width() - part.width()}));
    return at::cat(padded_parts).index_select(0, index_);
  }
  if (is_sparse()) {
    const auto [columns, rows] = pattern_->edges();
    return allocate_pooled({size(), width()}, at::kFloat, device())
        .zero_()
        .index_put_({rows, columns}, table_);
  }
  if (!is_view()) return table_;
  if (!table_.is_cpu()) return gather_view_on_gpu(*this).to(at::kFloat);
  const at::Tensor copy = allocate_pooled({size(), width()}, table_.scalar_type());
  copy_to(copy);
  return copy.to(at::kFloat);
}

void Rows::copy_to(const at::Tensor& out) const {
  const auto index = as_span<const int32_t>(index_);
  const int64_t row_bytes = width() * table_.element_size();
  const int64_t local_row_count = table_.size(0);
  const auto* table = static_cast<const char*>(table_.const_data_ptr());
  const auto* remote_table =
      static_cast<const char*>(remote_table_.defined() ? remote_table_.const_data_ptr() : nullptr);
  auto* destination = static_cast<char*>(out.data_ptr());
  parallel_for(size(), 1 + 16 * kIndexGrain / (row_bytes + 16), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const char* row = index[i] < local_row_count ? table + index[i] * row_bytes
                                                   : remote_table + (index[i] - local_row_count) * row_bytes;
      std::copy_n(row, row_bytes, destination + i * row_bytes);
    }
  });
}

Rows Rows::map(const TensorMap& transform) const {
  if (!defined()) return {};
  if (is_typed()) {
    std::vector<Rows> mapped_parts;
    for (const Rows& part : parts()) mapped_parts.push_back(part.map(transform));
    return typed(std::move(mapped_parts), transform(index_));
  }
  if (!is_sparse()) return view(transform(table_), transform(remote_table_), transform(index_));
  return sparse(pattern_->map(transform).in_csr(), transform(table_), width());
}

Rows Rows::with_values(at::Tensor values) const {
  Rows rows;
  rows.table_ = std::move(values);
  rows.pattern_ = pattern_;
  return rows;
}

void Rows::mark_constant() { cache_ = std::make_shared<Cache>(); }

at::Tensor Rows::get_or_compute(std::vector<at::Tensor> dependencies,
                                const std::function<at::Tensor()>& compute) const {
  if (!is_constant()) return compute();
  const auto is_same_tensor = [](const at::Tensor& a, const at::Tensor& b) { return a.is_same(b); };
  if (!cache_->result.defined() || !std::ranges::equal(dependencies, cache_->dependencies, is_same_tensor))
    *cache_ = {std::move(dependencies), compute()};
  return cache_->result;
}

}  // namespace shardsage
