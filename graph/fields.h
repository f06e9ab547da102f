#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

namespace shardsage {

// Named tensors with one row for each node, or for each edge, of a graph.
class Fields {
 public:
  // `entity_name` is the plural that error messages use for the rows, such as "nodes" or "edges".
  Fields(int64_t row_count, const char* entity_name) : row_count_(row_count), entity_name_(entity_name) {}

  void set(const std::string& name, at::Tensor value);
  const at::Tensor& get(const std::string& name) const;
  const at::Tensor& operator[](const std::string& name) const { return get(name); }
  at::Tensor pop(const std::string& name);
  bool contains(const std::string& name) const { return tensors_.contains(name); }

  // Writes `values` to the given rows of a field, in place.
  void write(const std::string& name, const at::Tensor& rows, const at::Tensor& values) const;

  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }

 private:
  int64_t row_count_;
  const char* entity_name_;
  std::map<std::string, at::Tensor> tensors_;
};

// Checks that `ids` is a vector of integers in [0, bound), and returns it as int32. `id_kind` names the ids
// in error messages, such as "source".
at::Tensor validate_ids(const at::Tensor& ids, int64_t bound, std::string_view id_kind);

}  // namespace shardsage
