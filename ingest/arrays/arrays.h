// Edge lists and features backed by arrays in which a node's id is its row index. Large arrays are read
// lazily, in ranges.
#pragma once

#include <shardsage/io/npy.h>
#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

// An array whose values, in row-major order, are the concatenation of `parts`.
template <class T>
NpyArray make_spooled_array(const std::string& name, const std::vector<int64_t>& shape,
                            std::initializer_list<const std::vector<T>*> parts) {
  const auto spool = std::make_shared<Spool>();
  for (const std::vector<T>* part : parts) spool->append(*part);
  return NpyArray::from_spool<T>(name, shape, spool);
}

// `endpoints` has shape (2, E) or (E, 2), and holds node ids in [0, node_count).
EdgeList make_edge_list(const NpyArray& endpoints, int64_t node_count);
// Like make_edge_list(), but each row of `endpoints` is an edge, even if the shape is (2, 2).
EdgeList make_edge_list_from_pairs(const NpyArray& endpoints, int64_t node_count);
// Returns the largest node id in `endpoints` plus one.
int64_t compute_id_bound(const NpyArray& endpoints);
EdgeList attach_edge_weights(EdgeList edges, const NpyArray& weights);
EdgeList concatenate_edge_lists(std::vector<EdgeList> lists);

// Calls `visit` for consecutive ranges that cover all edges. `begin` is the index of the range's first edge.
// Weights are not read.
void for_each_edge_range(const EdgeList& edges,
                         const std::function<void(int64_t begin, const EdgeRange&)>& visit);

struct FeatureMatrix {
  std::string name;
  int64_t row_count = 0;
  Features features;
  // See row_order.h. Empty if the file has none.
  std::string row_order_trailer;
};

FeatureMatrix make_dense_features(const NpyArray& array);
// Reads a dense .npy array or a SciPy .npz matrix.
FeatureMatrix read_feature_matrix(const ByteSource& source);

}  // namespace shardsage::ingest
