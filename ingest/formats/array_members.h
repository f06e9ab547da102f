// Finds the arrays of a directory or a .npz file by their names.
#pragma once

#include <shardsage/ingest/arrays/sparse.h>
#include <shardsage/ingest/formats/array_graph.h>

namespace shardsage::ingest {

// Each `stems` lists the accepted file stems: space-separated, normalized, and in order of preference.
class ArrayMembers {
 public:
  explicit ArrayMembers(const InputDirectory& directory);

  // Empty if there is no such member.
  std::string find_path(std::string_view stems, std::string_view suffix = "npy") const;
  std::optional<ByteSource> open_member(std::string_view stems, std::string_view suffix = "npy") const;
  std::optional<NpyArray> open_array(std::string_view stems) const;
  // Reads a sparse matrix stored as separate members, such as adj_data.npy and adj_indptr.npy.
  std::optional<CooMatrix> read_sparse_matrix(std::string_view stems) const;

  // Adds the arrays of node splits, edge splits and negative edges that `graph` does not have yet.
  void add_splits(ArrayGraph& graph) const;

 private:
  const InputDirectory& directory_;
  // Keyed by normalized name.
  std::map<std::string, std::string> paths_;
};

}  // namespace shardsage::ingest
