#include <c10/util/accumulate.h>
#include <shardsage/sampler/local_edges.h>
#include <shardsage/tensor/segments.h>

#include <algorithm>
#include <cstring>

namespace shardsage {
namespace {

// The indptr of the edges whose element of `mask` equals `value`.
at::Tensor compute_masked_indptr(const Csr& adjacency, std::span<const bool> mask, bool value) {
  const auto indptr = as_span<const int64_t>(adjacency.indptr);
  return compute_indptr(adjacency.row_count(), [&](int64_t row) {
    return std::count(mask.begin() + indptr[row], mask.begin() + indptr[row + 1], value);
  });
}

// Copies the rows of `column` whose element of `mask` equals `value` to the start of `output`, which may be
// `column` itself.
void copy_masked_rows(const at::Tensor& column, std::span<const bool> mask, bool value,
                      const at::Tensor& output) {
  const int64_t row_bytes = c10::multiply_integers(column.sizes().slice(1)) * column.element_size();
  const auto* source = static_cast<const char*>(column.const_data_ptr());
  auto* destination = static_cast<char*>(output.data_ptr());
  for (auto begin = std::ranges::find(mask, value); begin != mask.end();) {
    const auto end = std::find(begin, mask.end(), !value);
    std::memmove(destination, source + (begin - mask.begin()) * row_bytes, (end - begin) * row_bytes);
    destination += (end - begin) * row_bytes;
    begin = std::find(end, mask.end(), value);
  }
}

}  // namespace

void remove_edges(LocalEdges& edges, const at::Tensor& mask) {
  const auto is_removed = as_span<const bool>(mask);
  edges.adjacency.indptr.copy_(compute_masked_indptr(edges.adjacency, is_removed, false));
  const int64_t kept_count = as_span<const int64_t>(edges.adjacency.indptr).back();
  for (at::Tensor* column : edges.list_edge_columns()) {
    if (!column->defined()) continue;
    copy_masked_rows(*column, is_removed, false, *column);
    *column = column->narrow(0, 0, kept_count);
  }
}

LocalEdges select_edges(LocalEdges edges, const at::Tensor& mask) {
  const auto is_selected = as_span<const bool>(mask);
  edges.adjacency.indptr = compute_masked_indptr(edges.adjacency, is_selected, true);
  for (at::Tensor* column : edges.list_edge_columns()) {
    if (!column->defined()) continue;
    std::vector<int64_t> shape = column->sizes().vec();
    shape[0] = as_span<const int64_t>(edges.adjacency.indptr).back();
    const at::Tensor selected = allocate_unpooled(shape, column->scalar_type());
    copy_masked_rows(*column, is_selected, true, selected);
    *column = selected;
  }
  return edges;
}

}  // namespace shardsage
