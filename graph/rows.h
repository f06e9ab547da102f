#pragma once

#include <shardsage/graph/graph.h>

namespace shardsage {

// A layer's input features, one row per node: a dense tensor, an indexed view of a table, a sparse matrix, or
// one of these for each node type. The built-in layers read them without a copy; other code calls tensor().
class Rows {
 public:
  Rows() = default;
  // Implicit, so that a tensor can be passed directly to a layer.
  Rows(at::Tensor tensor);

  // Row i is row index[i] of the concatenation of `table` and `remote_table`. Both are float32, or both
  // float16.
  static Rows view(at::Tensor table, at::Tensor remote_table, at::Tensor index);
  static Rows sparse(Csr pattern, at::Tensor values, int64_t column_count);
  // `parts` holds the untyped rows of each node type, each with its own dimension. A type without features
  // has a float32 tensor with no columns. Row i is row index[i] of the concatenation of `parts`; `index` is
  // int32, and may repeat or omit rows.
  static Rows typed(std::vector<Rows> parts, at::Tensor index);

  bool defined() const { return table_.defined() || is_typed(); }
  int64_t size() const;
  // For typed rows, the largest dimension of a part.
  int64_t width() const;
  bool is_view() const { return index_.defined() && !is_typed(); }
  bool is_sparse() const { return pattern_ != nullptr; }
  bool is_typed() const { return parts_ != nullptr; }
  bool requires_grad() const;
  at::Device device() const { return is_typed() ? index_.device() : table_.device(); }
  // See Graph::map.
  Rows map(const TensorMap& transform) const;

  // The first `count` rows, without a copy.
  Rows slice_first(int64_t count) const;
  // The rows as a dense tensor. The other forms are copied into a new float32 tensor, in which typed rows are
  // padded with zeros to width().
  at::Tensor tensor() const;
  // Gathers the rows of a CPU view into `out`, which must have the table's dtype.
  void copy_to(const at::Tensor& out) const;

  // The tensor, the view's table, or the sparse values.
  const at::Tensor& table() const { return table_; }
  const at::Tensor& remote_table() const { return remote_table_; }
  const at::Tensor& index() const { return index_; }
  const std::vector<Rows>& parts() const { return *parts_; }
  // The sparsity pattern as a bipartite graph from columns to rows. table() holds its edge weights.
  const Graph& pattern() const { return *pattern_; }
  Rows with_values(at::Tensor values) const;

  // Declares that the values never change, which lets get_or_compute() cache results derived from them.
  void mark_constant();
  bool is_constant() const { return cache_ != nullptr; }
  // Returns compute(). For constant rows, the previous result is reused if `dependencies` holds the same
  // tensor objects as in the previous call.
  at::Tensor get_or_compute(std::vector<at::Tensor> dependencies,
                            const std::function<at::Tensor()>& compute) const;

 private:
  struct Cache;

  at::Tensor table_;
  at::Tensor remote_table_;
  at::Tensor index_;
  std::shared_ptr<const Graph> pattern_;
  std::shared_ptr<const std::vector<Rows>> parts_;
  std::shared_ptr<Cache> cache_;
};

}  // namespace shardsage
