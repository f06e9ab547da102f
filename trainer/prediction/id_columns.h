// The columns of a prediction table that identify a node by the user's id.
#pragma once

#include <ATen/core/Tensor.h>
#include <shardsage/io/table_writer.h>
#include <shardsage/store/manifest.h>

namespace shardsage {

// The id column for nodes of any of `node_types`. It holds integers if all of these types have integer ids.
class IdColumn {
 public:
  // `manifest` and `names` must outlive this object.
  IdColumn(const Manifest& manifest, const NodeNames& names, const std::vector<int32_t>& node_types);

  ColumnSpec make_spec(std::string name) const {
    return {std::move(name), is_integer_ ? ColumnType::integer : ColumnType::text};
  }
  ColumnValues make_values(const at::Tensor& input_indices) const;

 private:
  const Manifest& manifest_;
  const NodeNames& names_;
  bool is_integer_;
};

// The name of each node's type.
ColumnValues make_type_values(const Manifest& manifest, const at::Tensor& input_indices);

// Each Time, in ISO 8601.
ColumnValues make_time_values(const at::Tensor& times);

}  // namespace shardsage
