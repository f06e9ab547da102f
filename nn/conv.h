// The base class of the built-in layers: their options, and the stages before and after the aggregation.
#pragma once

#include <shardsage/graph/block_needs.h>
#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/linear.h>
#include <torch/nn/module.h>
#include <torch/nn/modules/container/any.h>

namespace shardsage {

// When passed as ConvOptions::activation, it is fused into the layer's matmul.
inline constexpr struct Relu {
  at::Tensor operator()(const at::Tensor& x) const { return x.relu(); }
} relu;

// The fields are listed in the order in which the layer applies them.
struct ConvOptions {
  double feat_drop = 0;
  bool bias = true;
  std::function<at::Tensor(const at::Tensor&)> activation;
  torch::nn::AnyModule norm;
  double dropout = 0;
  // Adds the destinations' input features to the output. The two dimensions must be equal.
  bool residual = false;
};

// The input feature dimension: one value, or separate values for sources and destinations.
struct Widths {
  Widths(int64_t both) : src(both), dst(both), is_pair(false) {}
  Widths(int64_t source, int64_t destination) : src(source), dst(destination) {}
  Widths(std::pair<int64_t, int64_t> pair) : Widths(pair.first, pair.second) {}

  int64_t src;
  int64_t dst;
  bool is_pair = true;
};

// Source features, or a pair of source and destination features. One type accepts all these forms because
// LibTorch's module holders cannot call an overloaded forward().
struct ConvInput {
  ConvInput(const at::Tensor& sources) : src(sources) {}
  ConvInput(Rows sources) : src(std::move(sources)) {}
  ConvInput(Rows sources, Rows destinations) : src(std::move(sources)), dst(std::move(destinations)) {}
  template <class T>
  ConvInput(const std::pair<T, T>& pair) : ConvInput(pair.first, pair.second) {}

  Rows src;
  Rows dst;
};

class Conv : public torch::nn::Module {
 public:
  // Does not modify the node and edge fields of `graph`. Only layers with types or edge features read them.
  at::Tensor forward(const Graph& graph, const ConvInput& x, const at::Tensor& edge_weight = {});

  // What forward() requires of a sampled block in the current training or evaluation mode.
  virtual BlockRequirements get_block_requirements() const;

  // forward() splits into project(), the per-source computation, and combine(), the remainder. If
  // projects_before_aggregation(), exact inference runs project() once for all nodes.
  struct Inputs {
    const Graph& graph;
    Rows src;
    Rows dst;
    at::Tensor edge_weight;
    // Whether `dst` is the leading rows of the features from which `src` was computed.
    bool dst_is_src_prefix = true;
    // If defined, the precomputed compute_self_term(dst), which replaces `dst`.
    at::Tensor self_term;
  };
  // By default project() is the identity.
  virtual bool projects_before_aggregation(bool /*sparse*/) const { return false; }
  virtual at::Tensor project(const Rows& src) { return src.tensor(); }
  virtual at::Tensor combine(const Inputs& projected) { return convolve(projected); }
  // Whether the outputs of project() and compute_self_term() together have fewer columns than the input, and
  // combine() needs nothing else from the input.
  virtual bool reduces_dimension() const {
    return projects_before_aggregation(/*sparse=*/false) && !options_.residual &&
           2 * out_features_ < in_features_.src;
  }
  // Returns an undefined tensor if the layer has no self term.
  virtual at::Tensor compute_self_term(const Rows& /*dst*/) { return {}; }

 protected:
  Conv(Widths in_features, int64_t out_features, ConvOptions options);

  virtual at::Tensor convolve(const Inputs& inputs) = 0;

  // Whether a linear aggregation costs less after the matmul than before it.
  bool is_projection_first_cheaper(const Inputs& inputs) const;
  // Calls aggregate(), and caches the result if the source rows are constant.
  static at::Tensor aggregate_inputs(const Inputs& inputs, const AggregationWeights& aggregation_weights);

  // Calls `compute_output` with an Epilogue that holds `bias` and every following stage that can be fused,
  // then applies the remaining stages of ConvOptions.
  at::Tensor apply_output_stages(const Inputs& inputs, const at::Tensor& bias,
                                 const std::function<at::Tensor(const Epilogue&)>& compute_output);

  const Widths in_features_;
  const int64_t out_features_;
  ConvOptions options_;

 private:
  void check_shape(const Rows& x, int64_t row_count, int64_t dimension, std::string_view side) const;
};

}  // namespace shardsage
