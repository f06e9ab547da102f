#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/graph/block_fields.h>
#include <shardsage/nn/edge_encoding.h>
#include <shardsage/nn/kernels/edge_kernels.h>
#include <shardsage/nn/kernels/edge_scalars.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

constexpr int64_t kMaxRelationCodeSize = 32;

at::Tensor find_edge_field(const Graph& block, const char* name, at::ScalarType type) {
  return block.edata().contains(name) ? block.edata()[name].to(type).contiguous() : at::Tensor();
}

int64_t get_relation_code_size(const StackShape& shape) {
  return shape.relations.size() > 1 ? std::min(std::ssize(shape.relations), kMaxRelationCodeSize) : 0;
}

// One-hot codes if the relations are few, and otherwise fixed pseudorandom unit vectors.
at::Tensor make_relation_codes(const StackShape& shape) {
  const int64_t relation_count = std::ssize(shape.relations);
  const int64_t code_size = get_relation_code_size(shape);
  const float magnitude = 1 / std::sqrt(static_cast<float>(code_size));
  return tabulate<float>(relation_count * code_size,
                         [&](int64_t i) {
                           if (code_size == relation_count)
                             return i / code_size == i % code_size ? 1.0F : 0.0F;
                           return RandomKey(i).uniform_int(2) == 0 ? magnitude : -magnitude;
                         })
      .view({relation_count, code_size});
}

}  // namespace

at::Tensor get_edge_relations(const Graph& block) {
  const at::Tensor relations = find_edge_field(block, fields::kRelation, at::kInt);
  return relations.defined() ? relations
                             : at::zeros({block.num_edges()}, at::dtype(at::kInt).device(block.device()));
}

at::Tensor get_edge_features(const Graph& block, int64_t dimension) {
  require(block.edata().contains(fields::kEdgeFeatures),
          "the layer expects edge features of dimension {}, but the graph has none", dimension);
  const at::Tensor& features = block.edata()[fields::kEdgeFeatures];
  require(features.sizes().equals({block.num_edges(), dimension}),
          "the edge features have shape {}, but the layer expects [{}, {}]", features.sizes(),
          block.num_edges(), dimension);
  return features;
}

at::Tensor compute_relation_means(const Graph& block) {
  return kernels::compute_relation_weights(block.in_csr(),
                                           {find_edge_field(block, fields::kRelation, at::kInt)}, 0);
}

at::Tensor compute_relation_weights(const Graph& block, int64_t head_count) {
  TORCH_INTERNAL_ASSERT(head_count >= 1 && head_count <= kernel_args::RelationWeights::kMaxHeadCount);
  return kernels::compute_relation_weights(
      block.in_csr(),
      {.relations = find_edge_field(block, fields::kRelation, at::kInt),
       .degrees = find_edge_field(block, fields::kRelationDegree, at::kInt),
       .ages = find_edge_field(block, fields::kEdgeAge, at::kFloat)},
      head_count);
}

at::Tensor make_age_basis() {
  using kernel_args::AgeBuckets;
  static const std::vector<float> basis = [] {
    constexpr double kOctavesPerStep = 1.4;
    std::vector<float> values;
    for (int32_t bucket = 0; bucket < AgeBuckets::kCount; ++bucket) {
      const double position = (bucket + 0.5) / AgeBuckets::kPerOctave / kOctavesPerStep;
      values.push_back(1);
      for (int64_t step = 1; step < kAgeBasisSize; ++step)
        values.push_back(static_cast<float>(std::tanh(position - step) / 2));
    }
    return values;
  }();
  return to_tensor(basis).view({AgeBuckets::kCount, kAgeBasisSize});
}

at::Tensor compute_age_buckets(const Graph& block) {
  return kernels::compute_age_buckets(block.edata()[fields::kEdgeAge].to(at::kFloat).contiguous());
}

int64_t get_edge_encoding_dimension(const StackShape& shape) {
  return shape.edge_features + (shape.has_times ? kAgeBasisSize : 0) + (shape.has_edge_attributes() ? 1 : 0) +
         get_relation_code_size(shape);
}

at::Tensor encode_edges(const Graph& block, const StackShape& shape) {
  std::vector<at::Tensor> columns;
  if (shape.edge_features > 0) columns.push_back(get_edge_features(block, shape.edge_features));
  if (shape.has_times)
    columns.push_back(gather_rows(to_device(make_age_basis(), block.device()), compute_age_buckets(block)));
  if (shape.has_edge_attributes())
    columns.push_back(compute_relation_weights(block, 1).div_(compute_relation_means(block)));
  if (get_relation_code_size(shape) > 0)
    columns.push_back(
        gather_rows(to_device(make_relation_codes(shape), block.device()), get_edge_relations(block)));
  return at::cat(columns, 1);
}

}  // namespace shardsage
