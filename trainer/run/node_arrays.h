// Reads and writes sharded tables through rank 0, as consecutive float32 .npy arrays in one file.
#pragma once

#include <shardsage/base/output_file.h>
#include <shardsage/trainer/inference/selection.h>

namespace shardsage {

struct NodeArrayOutput {
  Path path;
  IfExists if_exists = IfExists::replace;
  // Follows the last array. See ingest/arrays/row_order.h.
  std::string trailer;
};

// The trailer of an array with a row for each of `input_indices` or, if that is undefined, for each node of
// `node_types`. It is empty if row i belongs to the node with id i.
std::string make_row_order_trailer(const Manifest& manifest, const NodeNames& names,
                                   const std::vector<int32_t>& node_types,
                                   const at::Tensor& input_indices = {});

// The input indices of all nodes of `node_types`.
at::Tensor list_nodes_of_types(const Manifest& manifest, const std::vector<int32_t>& node_types);

// Collective. Each table has a row for each of the selection's rows(). On rank 0, returns the checksum of the
// values.
std::string write_node_arrays(const NodeArrayOutput& output, const NodeSelection& selection,
                              const std::vector<at::Tensor>& tables);

// Collective. Fills `tables`. Fails unless the file's arrays have exactly their shapes and match
// `expected_checksum`, if that is not empty.
void read_node_arrays(const Path& path, const std::string& expected_checksum, const NodeSelection& selection,
                      const std::vector<at::Tensor>& tables);

// Writes one array whose rows arrive in any order, so that no rank has to hold all of its local rows. All
// calls are collective.
class ScatteredArrayWriter {
 public:
  // `selection` must outlive this object.
  ScatteredArrayWriter(const NodeArrayOutput& output, const NodeSelection& selection, int64_t dimension);

  // `values` holds the selection's rows() from index `begin` on.
  void write_rows(int64_t begin, const at::Tensor& values) const;
  void commit();

 private:
  const NodeSelection& selection_;
  // For each of the selection's rows(), its rows in the file.
  Csr file_rows_;
  std::string header_;
  // On rank 0.
  std::optional<OutputFile> output_;
};

}  // namespace shardsage
