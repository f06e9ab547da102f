#pragma once

#include <shardsage/graph/rows.h>
#include <torch/nn/module.h>
#include <torch/nn/modules/linear.h>

namespace shardsage {

// Applies a linear layer, named after the index of the node type, to the input features of chosen types.
class TypeEncoder : public torch::nn::Module {
 public:
  // A type gets a layer if projects(its dimension) is true. A type without features counts as one column of
  // ones.
  TypeEncoder(std::vector<int64_t> type_inputs, int64_t out_features,
              const std::function<bool(int64_t)>& projects);

  // Returns typed rows with the index of `x`, which may be untyped if there is one type. If all types
  // have a layer, their outputs may be concatenated into one part.
  Rows forward(const Rows& x);

  std::vector<int64_t> list_output_dimensions() const;
  bool has_projections() const { return !children().empty(); }

 private:
  std::vector<Rows> project_parts(std::vector<Rows> parts) const;

  std::vector<int64_t> type_inputs_;
  // Null for a type without a layer.
  std::vector<torch::nn::Linear> projections_;
};

// Concatenates the parts of typed rows, which must have equal dimensions, into one. The index is kept.
Rows concatenate_parts(const Rows& x);
// Like x.tensor(), for parts of equal dimensions, with a backward pass that is deterministic on every device.
at::Tensor gather_typed_rows(const Rows& x);

}  // namespace shardsage
