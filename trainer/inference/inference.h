// Exact layer-wise inference over all neighbors, in chunks of bounded size. Each rank computes its local
// nodes, and only those that the requested outputs depend on.
#pragma once

#include <shardsage/sampler/share.h>

namespace shardsage {

class Model;

// Bounds edges x input dimension in a chunk: the float32 elements that its messages would occupy if they were
// materialized.
inline constexpr int64_t kMaxChunkElements = 1 << 26;
// Chunks are this many times larger on a GPU, where each costs many kernel launches and a host
// synchronization.
inline constexpr int64_t kGpuChunkFactor = 4;

// Bounds the elements of the last layer's output in one chunk.
inline constexpr int64_t kMaxOutputElements = 1 << 25;

// Reduces the last layer's output chunk by chunk, so that no rank holds nodes x classes values.
struct OutputReducer {
  // The dimension of the model's output, which bounds the row count of a chunk.
  int64_t input_dimension = 1;
  // Returns one row for each row of `chunk`. `begin` is the index of the chunk's first row among the
  // requested rows. It is called equally often on all ranks. If it is empty, the output is not reduced.
  std::function<at::Tensor(int64_t begin, const at::Tensor& chunk)> reduce;
};

class Inference {
 public:
  // Collective. `rows` are the requested rows of the local partition, ascending. `share` must outlive this
  // object.
  Inference(Group group, const Share& share, int64_t layer_count, const at::Tensor& rows);

  // Collective. The output of the model's first `layer_count` layers for each requested row. The layers run
  // on the group's device, and their outputs are stored on the device of `features`. If `features` is the
  // last reference to its storage, that is freed after the first layer.
  at::Tensor run(Model& model, ShardedTable features, const OutputReducer& reducer = {}) const;

 private:
  // Collective. Calls body(begin, count) for consecutive chunks of `rows`, equally often on all ranks.
  void for_each_chunk(const at::Tensor& rows, int64_t max_edges,
                      const std::function<void(int64_t, int64_t)>& body) const;
  at::Tensor add_neighbor_rows(const at::Tensor& rows) const;
  ShardedTable make_table(const at::Tensor& values, const at::Tensor& rows) const;
  struct LayerInputs;
  void run_layer(Model& model, int64_t layer, const LayerInputs& layer_inputs, int64_t output_dimension,
                 const std::function<void(int64_t, const at::Tensor&)>& sink) const;
  LayerInputs compute_next_inputs(Model& model, int64_t layer, LayerInputs layer_inputs,
                                  const OutputReducer& reducer) const;

  Group group_;
  const Share& share_;
  // required_rows_[l] holds the rows whose input to layer l is required. The last entry holds the requested
  // rows.
  std::vector<at::Tensor> required_rows_;
};

}  // namespace shardsage
