#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/edge_values.h>
#include <shardsage/nn/grouped_linear.h>
#include <shardsage/nn/type_encoder.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

TypeEncoder::TypeEncoder(std::vector<int64_t> type_inputs, int64_t out_features,
                         const std::function<bool(int64_t)>& projects)
    : type_inputs_(std::move(type_inputs)), projections_(type_inputs_.size(), nullptr) {
  for (size_t type = 0; type < type_inputs_.size(); ++type) {
    const int64_t in_features = std::max<int64_t>(1, type_inputs_[type]);
    if (projects(in_features))
      projections_[type] =
          register_module(std::to_string(type), torch::nn::Linear(in_features, out_features));
  }
}

Rows TypeEncoder::forward(const Rows& x) {
  std::vector<Rows> parts = x.is_typed() ? x.parts() : std::vector{x};
  require(parts.size() == type_inputs_.size(), "the features have {} node types, but the model expects {}",
          parts.size(), type_inputs_.size());
  for (size_t type = 0; type < parts.size(); ++type) {
    Rows& part = parts[type];
    require(part.width() == type_inputs_[type],
            "the features of node type {} have dimension {}, but the model expects {}", type, part.width(),
            type_inputs_[type]);
    if (part.width() == 0) part = at::ones({part.size(), 1}, at::dtype(at::kFloat).device(x.device()));
  }
  return Rows::typed(project_parts(std::move(parts)),
                     x.is_typed() ? x.index() : make_range(0, x.size(), x.device()));
}

std::vector<Rows> TypeEncoder::project_parts(std::vector<Rows> parts) const {
  bool expands_all = parts.size() > 1;
  for (size_t type = 0; type < parts.size(); ++type)
    expands_all &= projections_[type] && !parts[type].is_sparse() &&
                   parts[type].width() < projections_[type]->weight.size(0);
  if (!expands_all) {
    for (size_t type = 0; type < parts.size(); ++type) {
      if (const torch::nn::Linear& linear = projections_[type])
        parts[type] = fused_linear(parts[type], linear->weight, {.bias = linear->bias});
    }
    return parts;
  }
  // Concatenating the inputs here copies less than concatenating the outputs later.
  const int64_t out_features = projections_[0]->weight.size(0);
  std::vector<at::Tensor> inputs;
  std::vector<LinearGroup> groups;
  int64_t input_offset = 0;
  int64_t row_count = 0;
  for (size_t type = 0; type < parts.size(); ++type) {
    const Rows& part = parts[type];
    inputs.push_back(part.tensor().flatten());
    groups.push_back({{input_offset, part.size(), part.width(), part.width()},
                      MatrixSlice::from_rows(row_count, part.size(), out_features),
                      projections_[type]->weight,
                      {.bias = projections_[type]->bias}});
    input_offset += inputs.back().numel();
    row_count += part.size();
  }
  return {grouped_linear(at::cat(inputs), groups, {row_count, out_features})};
}

std::vector<int64_t> TypeEncoder::list_output_dimensions() const {
  std::vector<int64_t> dimensions(type_inputs_.size());
  for (size_t type = 0; type < dimensions.size(); ++type)
    dimensions[type] =
        projections_[type] ? projections_[type]->weight.size(0) : std::max<int64_t>(1, type_inputs_[type]);
  return dimensions;
}

Rows concatenate_parts(const Rows& x) {
  if (x.parts().size() == 1) return x;
  std::vector<at::Tensor> parts(x.parts().size());
  std::ranges::transform(x.parts(), parts.begin(), &Rows::tensor);
  return Rows::typed({at::cat(parts)}, x.index());
}

at::Tensor gather_typed_rows(const Rows& x) {
  if (!x.is_typed()) return x.tensor();
  const at::Tensor table = concatenate_parts(x).parts()[0].tensor();
  return gather_by_index(table, {x.index(), table.size(0)});
}

}  // namespace shardsage
