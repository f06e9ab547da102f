// The built-in models on blocks with node types, relations and edge attributes.
#include <shardsage/graph/block_fields.h>
#include <shardsage/nn/edge_encoding.h>
#include <shardsage/nn/stack.h>
#include <shardsage/nn/stack_plan.h>
#include <shardsage/nn/type_encoder.h>
#include <shardsage/nn/typed_sage_conv.h>

#include <random>

#include "nn/gradients.h"
#include "nn/references.h"
#include "support/devices.h"

namespace shardsage {
namespace {

using test::fails_with;
using test::is_close;
using test::make_leaf;
using test::matches_reference;
using test::sum_by_destination;

// Type 2 is never a destination of an edge.
const std::vector<RelationShape> kRelations{{0, 0}, {1, 0}, {0, 1}, {2, 0}};
constexpr int64_t kTypedNodeCount = 30;

// A block from all nodes to the first `destination_count`. Node i has type i % 3, and the same edges in every
// such block.
Graph make_typed_block(int64_t destination_count) {
  std::mt19937 generator(1);
  std::vector<int64_t> sources;
  std::vector<int64_t> destinations;
  std::vector<int32_t> relations;
  for (int64_t destination = 0; destination < destination_count; ++destination) {
    for (int32_t relation = 0; relation < std::ssize(kRelations); ++relation) {
      if (kRelations[relation].destination_type != destination % 3) continue;
      for (auto count = generator() % 5; count > 0; --count) {
        sources.push_back(generator() % (kTypedNodeCount / 3) * 3 + kRelations[relation].source_type);
        destinations.push_back(destination);
        relations.push_back(relation);
      }
    }
  }
  Graph block =
      Graph::block(at::tensor(sources), at::tensor(destinations), kTypedNodeCount, destination_count);
  const at::Tensor ids = at::arange(kTypedNodeCount, at::kInt);
  const at::Tensor edge_ids = at::arange(block.num_edges());
  block.dstdata().set(fields::kNodeType, ids.remainder(3).narrow(0, 0, destination_count));
  block.edata().set(fields::kRelation, at::tensor(relations));
  block.edata().set(fields::kRelationDegree, at::tensor(destinations).add(5).to(at::kInt));
  block.edata().set(fields::kEdgeAge, edge_ids.mul(1.7).remainder(20).exp());
  block.edata().set(fields::kEdgeFeatures, at::stack({edge_ids.sin(), edge_ids.mul(3).cos()}, 1));
  block.set_parent_info(
      {.ids = ids, .in_degrees = ids.add(1), .out_degrees = ids.add(2), .key = RandomKey(1)});
  return block;
}

Rows make_typed_rows(const std::vector<at::Tensor>& parts) {
  const at::Tensor ids = at::arange(kTypedNodeCount, at::kInt);
  return Rows::typed({parts.begin(), parts.end()},
                     ids.remainder(3).mul(kTypedNodeCount / 3).add(ids.div(3, "floor")));
}

std::vector<at::Tensor> make_feature_leaves(const std::vector<int64_t>& dimensions) {
  std::vector<at::Tensor> parts(dimensions.size());
  std::ranges::transform(dimensions, parts.begin(),
                         [](int64_t dimension) { return make_leaf({kTypedNodeCount / 3, dimension}); });
  return parts;
}

// The weighted mean of `messages` over the edges of one relation.
at::Tensor average_relation(const Graph& block, int32_t relation, const at::Tensor& messages,
                            const at::Tensor& weights) {
  const at::Tensor masked = weights * block.edata()[fields::kRelation].eq(relation).unsqueeze(1);
  return sum_by_destination(block, messages * masked) / sum_by_destination(block, masked).clamp_min(1e-30);
}

// Applies each type's linear layer to [self | get_term(relation) for its relations].
at::Tensor combine_by_type(const TypedSAGEConv& layer, const std::vector<int64_t>& dimensions,
                           const at::Tensor& self, const std::function<at::Tensor(int32_t)>& get_term) {
  const auto parameters = layer.named_parameters();
  at::Tensor out = at::zeros({});
  for (int32_t type = 0; type < 3; ++type) {
    std::vector<at::Tensor> terms{self.narrow(1, 0, dimensions[type])};
    for (int32_t relation = 0; get_term && relation < std::ssize(kRelations); ++relation) {
      if (kRelations[relation].destination_type == type)
        terms.push_back(get_term(relation).narrow(1, 0, dimensions[kRelations[relation].source_type]));
    }
    const std::string name = "types." + std::to_string(type);
    out = out + at::linear(at::cat(terms, 1), parameters[name + ".weight"], parameters[name + ".bias"]) *
                    at::arange(self.size(0)).remainder(3).eq(type).unsqueeze(1);
  }
  return out;
}

TEST(TypedSAGEConv, AveragesEachRelationOfTypedAndUntypedRows) {
  at::manual_seed(5);
  const Graph block = make_typed_block(14);
  for (const std::vector<int64_t>& dimensions : {std::vector<int64_t>{5, 20, 3}, {6, 6, 6}}) {
    TypedSAGEConv layer({dimensions, kRelations}, 7, {.activation = relu});
    const std::vector<at::Tensor> parts = make_feature_leaves(dimensions);
    const std::vector<at::Tensor> leaves = test::randomize_parameters(layer, parts);
    const Rows x = make_typed_rows(parts);
    const auto compute_reference = [&] {
      return combine_by_type(layer, dimensions, x.tensor().narrow(0, 0, 14),
                             [&](int32_t relation) {
                               return average_relation(block, relation,
                                                       x.tensor().index_select(0, block.edges().first),
                                                       at::ones({1}));
                             })
          .relu();
    };
    EXPECT_TRUE(matches_reference([&] { return layer.forward(block, x); }, compute_reference, leaves));
    if (dimensions[0] != dimensions[1]) continue;
    EXPECT_TRUE(
        matches_reference([&] { return layer.forward(block, x.tensor()); }, compute_reference, leaves));
  }
}

TEST(TypedSAGEConv, CombinesBases) {
  at::manual_seed(5);
  const Graph block = make_typed_block(14);
  TypedSAGEConv layer({.type_inputs = {6, 6, 6}, .relations = kRelations, .basis_count = 2}, 7);
  const at::Tensor x = make_leaf({kTypedNodeCount, 6});
  const auto parameters = layer.named_parameters();
  const auto compute_reference = [&] {
    at::Tensor out = combine_by_type(layer, {6, 6, 6}, x.narrow(0, 0, 14), {});
    const at::Tensor weights = parameters["coeff"].mm(parameters["bases"].flatten(1)).view({4, 6, 7});
    for (int32_t relation = 0; relation < 4; ++relation)
      out = out + average_relation(block, relation, x.index_select(0, block.edges().first), at::ones({1}))
                      .mm(weights[relation]);
    return out;
  };
  EXPECT_TRUE(matches_reference([&] { return layer.forward(block, x); }, compute_reference,
                                test::randomize_parameters(layer, {x})));
}

TEST(TypedSAGEConv, WeighsMessagesByDegreeAndAge) {
  at::manual_seed(5);
  const Graph block = make_typed_block(14);
  TypedSAGEConv layer(
      {.type_inputs = {8, 8, 8}, .relations = kRelations, .edge_features = 2, .has_times = true}, 7);
  const at::Tensor x = make_leaf({kTypedNodeCount, 8});
  const auto parameters = layer.named_parameters();
  const auto compute_reference = [&] {
    const Fields& edata = block.edata();
    const at::Tensor shifted_ages = edata[fields::kEdgeAge] + 1;
    const at::Tensor octaves = shifted_ages.log2().floor();
    const at::Tensor buckets = (octaves * 4 + (shifted_ages / octaves.exp2() - 1) * 4).to(at::kLong);
    const at::Tensor age_terms = (make_age_basis().index_select(0, buckets).t().unsqueeze(2) *
                                  parameters["age_weight"].index_select(1, edata[fields::kRelation]))
                                     .sum(0);
    const at::Tensor messages = (x.index_select(0, block.edges().first) + age_terms +
                                 at::linear(edata[fields::kEdgeFeatures], parameters["edge_weight"]))
                                    .relu();
    const at::Tensor weights =
        shifted_ages.unsqueeze(1).pow(at::tensor({0.0F, 0.0F, 0.0F, 0.0F, -0.5F, -0.5F, -1.0F, -1.0F}));
    const at::Tensor scales =
        at::cat({at::arange(14).add(5).log1p().div(2).unsqueeze(1).expand({14, 2}), at::ones({14, 6})}, 1);
    return combine_by_type(layer, {8, 8, 8}, x.narrow(0, 0, 14).relu(), [&](int32_t relation) {
      return average_relation(block, relation, messages, weights) * scales;
    });
  };
  EXPECT_TRUE(matches_reference([&] { return layer.forward(block, x); }, compute_reference,
                                test::randomize_parameters(layer, {x})));
}

TEST(TypeEncoder, ProjectsEachTypeAndGivesFeaturelessTypesAConstant) {
  at::manual_seed(5);
  // The first output dimension exceeds all input dimensions, so the types are written to one tensor.
  for (const int64_t out_features : {9, 4}) {
    TypeEncoder encoder({5, 0, 3}, out_features, [](int64_t) { return true; });
    const std::vector<at::Tensor> parts = make_feature_leaves({5, 0, 3});
    const auto parameters = encoder.named_parameters();
    const auto compute_reference = [&] {
      return make_typed_rows({at::linear(parts[0], parameters["0.weight"], parameters["0.bias"]),
                              at::linear(at::ones({kTypedNodeCount / 3, 1}), parameters["1.weight"],
                                         parameters["1.bias"]),
                              at::linear(parts[2], parameters["2.weight"], parameters["2.bias"])})
          .tensor();
    };
    EXPECT_TRUE(matches_reference([&] { return gather_typed_rows(encoder.forward(make_typed_rows(parts))); },
                                  compute_reference, test::randomize_parameters(encoder, parts)));
  }
}

TEST(LightGCN, AveragesNormalizedPropagations) {
  at::manual_seed(6);
  const Graph graph = test::make_random_edges(Graph::Kind::homogeneous, 12, 12, 50);
  const at::Tensor x = make_leaf({12, 5});
  Stack model({.model = LayerKind::lightgcn}, {.inputs = 5, .layers = 3, .outputs = 5});
  EXPECT_TRUE(model.parameters().empty());
  const auto compute_reference = [&] {
    const auto [sources, destinations] = graph.edges();
    const at::Tensor factors =
        (graph.out_degrees().index_select(0, sources) * graph.in_degrees().index_select(0, destinations))
            .rsqrt()
            .unsqueeze(1);
    std::vector<at::Tensor> embeddings{x};
    for (int i = 0; i < 3; ++i)
      embeddings.push_back(sum_by_destination(graph, embeddings.back().index_select(0, sources) * factors));
    return at::stack(embeddings).mean(0);
  };
  EXPECT_TRUE(
      matches_reference([&] { return model.forward(std::vector(3, graph), x); }, compute_reference, {x}));
}

struct StackCase {
  std::string name;
  StackOptions options;
  bool has_edge_attributes = false;
};

std::vector<StackCase> list_stack_cases() {
  std::vector<StackCase> cases{{"gcn", {.model = LayerKind::gcn}},
                               {"lightgcn", {.model = LayerKind::lightgcn}},
                               {"mf", {.model = LayerKind::mf}}};
  for (const StackCase& base :
       std::vector<StackCase>{{"sage", {}},
                              {"sage_feat_drop", {.feat_drop = 0.25, .norm = NormKind::layer}},
                              {"sage_bases", {.bases = 2}},
                              {"pool", {.aggregator = Aggregator::pool, .feat_drop = 0.25}},
                              {"lstm", {.aggregator = Aggregator::lstm}},
                              {"rgcn", {.model = LayerKind::rgcn}},
                              {"rgcn_bases", {.model = LayerKind::rgcn, .bases = 2}},
                              {"gat", {.model = LayerKind::gat, .attn_drop = 0.25}},
                              {"gatv2", {.model = LayerKind::gatv2, .attn_drop = 0.25}}}) {
    cases.push_back(base);
    cases.push_back({base.name + "_with_times", base.options, true});
  }
  for (StackCase& stack_case : cases) stack_case.options.hidden = 8;
  return cases;
}

class TypedStack : public testing::TestWithParam<StackCase> {
 protected:
  void SetUp() override { at::manual_seed(7); }

  static StackShape make_shape() {
    const bool has_attributes = GetParam().has_edge_attributes;
    return {.inputs = 600,
            .layers = 2,
            .outputs = 3,
            .type_inputs = {5, 600, 0},
            .relations = kRelations,
            .edge_features = has_attributes ? 2 : 0,
            .has_times = has_attributes};
  }

  // The blocks are rebuilt for each call, so that each call draws the same dropout masks.
  static at::Tensor run_model(Stack& model, const std::vector<at::Tensor>& parts, int64_t seed_count,
                              at::Device device = at::kCPU) {
    const std::array blocks{make_typed_block(kTypedNodeCount).to(device),
                            make_typed_block(seed_count).to(device)};
    return model.forward(blocks, make_typed_rows(parts).map([&](const at::Tensor& tensor) {
      return tensor.defined() ? tensor.to(device) : tensor;
    }));
  }
};
INSTANTIATE_TEST_SUITE_P(Each, TypedStack, testing::ValuesIn(list_stack_cases()),
                         [](const auto& info) { return info.param.name; });

TEST_P(TypedStack, OutputOfSeedDoesNotDependOnOtherSeeds) {
  Stack model(GetParam().options, make_shape());
  const std::vector<at::Tensor> parts = make_feature_leaves(make_shape().type_inputs);
  const at::Tensor all = run_model(model, parts, 20);
  for (const int64_t seed_count : {0, 1, 8}) {
    const at::Tensor out = run_model(model, parts, seed_count);
    EXPECT_TRUE(is_close(out, all.narrow(0, 0, seed_count)));
    out.sum().backward();
  }
  for (const auto& parameter : model.named_parameters())
    EXPECT_TRUE(parameter->grad().defined() && parameter->grad().isfinite().all().item<bool>())
        << parameter.key();
}

TEST_P(TypedStack, GpuMatchesCpu) {
  Stack model(GetParam().options, make_shape());
  const std::vector<at::Tensor> parts = make_feature_leaves(make_shape().type_inputs);
  const auto compute_on = [&](at::Device device) {
    std::vector<at::Tensor> leaves = model.parameters();
    for (const at::Tensor& parameter : leaves) parameter.set_data(parameter.detach().to(device));
    leaves.insert(leaves.end(), parts.begin(), parts.end());
    return test::compute_result_and_gradients([&] { return run_model(model, parts, 11, device); }, leaves);
  };
  const std::vector<at::Tensor> expected = compute_on(at::kCPU);
  for (const std::string& gpu : test::kGpus) {
    if (!test::get_skip_reason(gpu).empty()) continue;
    const std::vector<at::Tensor> actual = compute_on(test::attach_device(Group(), gpu).device());
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(is_close(actual[i], expected[i], 2e-4)) << gpu << " " << i;
  }
}

TEST_P(TypedStack, ReadsEdgeAttributesOnlyIfTheShapeHasThem) {
  Stack model(GetParam().options, make_shape());
  model.eval();
  const Rows x = make_typed_rows(make_feature_leaves(make_shape().type_inputs));
  const Graph block = make_typed_block(kTypedNodeCount);
  for (const char* field : {fields::kEdgeAge, fields::kEdgeFeatures, fields::kRelationDegree}) {
    Graph changed = block;
    changed.edata().set(field, block.edata()[field].mul(5));
    EXPECT_NE(model.layer(0, block, x).equal(model.layer(0, changed, x)), GetParam().has_edge_attributes)
        << field;
  }
}

TEST_P(TypedStack, PlanEstimatesParameterCount) {
  StackOptions options = GetParam().options;
  options.hidden = 128;
  double count = 0;
  for (const at::Tensor& parameter : Stack(options, make_shape()).parameters()) count += parameter.numel();
  EXPECT_NEAR((estimate_parameter_count(options, make_shape(), 0) +
               estimate_parameter_count(options, make_shape(), 1)) /
                  count,
              1.1, 0.4);
}

TEST(StackPlan, RejectsOptionsWithoutEffectAndModelsThatLeak) {
  const auto validate = [](const StackOptions& options,
                           const StackShape& shape = {.inputs = 4, .layers = 2, .outputs = 2}) {
    return [=] { validate_stack(options, shape); };
  };
  EXPECT_THAT(validate({.heads = 2}), fails_with("heads", "gat or gatv2", "not sage"));
  EXPECT_THAT(validate({.model = LayerKind::gcn, .attn_drop = 0.1}), fails_with("attn_drop", "not gcn"));
  EXPECT_THAT(validate({.model = LayerKind::gat, .hidden = 10}), fails_with("multiple", "10 and 4"));
  EXPECT_THAT(validate({.model = LayerKind::gat, .residual = true}), fails_with("residual has no effect"));
  EXPECT_THAT(validate({.model = LayerKind::gat, .bases = 2}), fails_with("bases", "rgcn"));
  EXPECT_THAT(validate({.bases = 2}), fails_with("bases has no effect", "one relation"));
  EXPECT_THAT(validate({.model = LayerKind::lightgcn, .norm = NormKind::l2}),
              fails_with("norm has no effect"));
  for (const LayerKind model : {LayerKind::gcn, LayerKind::lightgcn})
    EXPECT_THAT(validate({.model = model}, {.inputs = 4, .layers = 2, .outputs = 2, .has_times = true}),
                fails_with(fmt::to_string(Choice(model)), "leak"));
}

}  // namespace
}  // namespace shardsage
