#pragma once

#include <shardsage/sampler/loader.h>
#include <shardsage/trainer/inference/selection.h>

namespace shardsage {

// A learnable input embedding for each node of some types, stored on the node's owner rank. A step updates
// only the rows that it used, with row-wise Adagrad. Calls that take a path or exchange rows are collective,
// and only rank 0 needs access to the files. The files are ordered by input index, so any number of ranks can
// read them.
class NodeEmbeddings {
 public:
  // `node_types` are ascending. `share` must outlive this object.
  NodeEmbeddings(Group group, const Share& share, std::vector<int32_t> node_types, int64_t dimension,
                 uint64_t seed);

  // A view of the embeddings of a graph with one node type, which reflects later updates.
  ShardedTable table() const { return {share_.ownership, {{}, {values_}}, values_.size(1)}; }
  // Replaces the rows of the embeddings' node types in `input_table` with such a view.
  void insert_into(ShardedTable& input_table) const;

  // Moves the embeddings, and their view in `input_table`.
  void move_to(at::Device device, ShardedTable& input_table);

  // Collective. See initialize_spectral_embeddings().
  void initialize_from_spectrum();

  // A training step calls the next four functions in order. The fetched rows are on the group's device and
  // require a gradient.
  at::Tensor fetch(EmbeddingRoute route);
  // Sums the gradients of the fetched rows on their owner ranks. Returns the squared norm of the local rows'
  // gradients, as a scalar on the group's device.
  at::Tensor collect_gradients();
  void scale_gradients(const at::Tensor& factor);
  void update(double learning_rate);

  void record_best();
  // Does nothing unless record_best() has been called.
  void restore_best();

  // On rank 0, the save functions return the checksum that the load functions verify. Loading requires the
  // embeddings to be on the host.

  // The embeddings alone, as one .npy array.
  std::string save(const Path& path, const std::string& trailer) const;
  void load(const Path& path, const std::string& checksum);
  // Row i of the file belongs to the node input_indices[i], or to none if that is negative. Other nodes get
  // zeros.
  void load_matched(const Path& path, const std::string& checksum, const at::Tensor& input_indices);
  // The state for resuming (embeddings, Adagrad accumulators, best embeddings), as consecutive .npy arrays.
  std::string save_state(const Path& path) const;
  void load_state(const Path& path, const std::string& checksum, bool with_best);

 private:
  std::vector<at::Tensor> get_state() const;
  NodeSelection select_nodes() const { return {group_, share_, node_types_}; }
  // Maps rows of the local partition to rows of `values_`.
  at::Tensor find_slots(const at::Tensor& rows) const;

  Group group_;
  const Share& share_;
  std::vector<int32_t> node_types_;
  uint64_t seed_;
  // The row in `values_` of each local node. Undefined if all nodes have embeddings.
  at::Tensor slots_;
  at::Tensor values_;
  at::Tensor accumulators_;
  // Always on the host.
  at::Tensor best_values_;

  std::optional<EmbeddingRoute> route_;
  at::Tensor fetched_;
  // One row for each of route_->local_rows.ids.
  at::Tensor gradients_;
};

}  // namespace shardsage
