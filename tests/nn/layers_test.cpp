#include <shardsage/nn/graph_conv.h>
#include <shardsage/nn/sage_conv.h>
#include <shardsage/nn/stack.h>
#include <torch/nn/modules/normalization.h>

#include "nn/gradients.h"

namespace shardsage {
namespace {

using test::fails_with;
using test::is_close;
using test::make_column;
using test::make_ids;
using test::make_leaf;
using testing::UnorderedElementsAre;

void set_example_weights(const torch::nn::Module& layer) {
  for (const auto& item : layer.named_parameters()) {
    item.value().detach().fill_(item.key() == "fc_self.weight" ? 10 : item.key().ends_with("bias") ? 0 : 1);
  }
}

std::shared_ptr<Conv> make_test_layer(const std::string& kind, Widths in_features, int64_t out_features,
                                      const ConvOptions& options = {}) {
  if (kind == "graphconv") return GraphConv(in_features.src, out_features, options).ptr();
  return SAGEConv(in_features, out_features, kind, options).ptr();
}

TEST(SAGEConv, MatchesWorkedExample) {
  const Graph block = Graph::block(make_ids({2, 3, 0}), make_ids({0, 0, 1}), 4, 3);
  const std::map<std::string, std::array<at::Tensor, 2>> expected{
      {"mean", {make_column({8, 21, 40}), make_column({3, 23, 40})}},
      {"gcn", {make_column({-1, 1.5, 4}), make_column({-4.33333, 2.5, 4})}},
      {"pool", {make_column({14, 21, 40}), make_column({12, 23, 40})}}};
  for (const auto& [aggregator, values] : expected) {
    SAGEConv layer(1, 1, aggregator);
    set_example_weights(*layer);
    EXPECT_TRUE(is_close(layer(block, make_column({1, 2, 4, -8})), values[0])) << aggregator;
    EXPECT_TRUE(is_close(layer(block, make_column({1, 2, 4, -8}), make_column({0.5, 2, 3})), values[1]))
        << aggregator;
  }
}

TEST(GraphConv, MatchesWorkedExample) {
  GraphConv layer(1, 1);
  set_example_weights(*layer);
  const Graph path = Graph::homogeneous(make_ids({0, 1, 1, 2}), make_ids({1, 0, 2, 1}), 3).add_self_loops();
  EXPECT_TRUE(is_close(layer(path, make_column({1, 2, 4})), make_column({1.3165, 2.7079, 2.8165}), 1e-4));
  const Graph directed = Graph::homogeneous(make_ids({0, 0, 1}), make_ids({1, 2, 2}), 3).add_self_loops();
  EXPECT_TRUE(is_close(layer(directed, make_column({1, 2, 4})), make_column({0.5774, 1.4082, 3.4592}), 1e-4));
}

class Layers : public testing::TestWithParam<std::string> {
  void SetUp() override { at::manual_seed(2); }
};
INSTANTIATE_TEST_SUITE_P(Each, Layers, testing::Values("mean", "gcn", "pool", "lstm", "graphconv"),
                         [](const auto& kind) { return kind.param; });

TEST_P(Layers, HaveNumericalGradients) {
  const Graph block = test::make_random_edges(Graph::Kind::block, 7, 5, 14);
  const auto layer =
      make_test_layer(GetParam(), 3, 4, {.feat_drop = 0.25, .activation = relu, .dropout = 0.25});
  for (const at::Tensor& parameter : layer->parameters()) parameter.detach().normal_(0, 0.5);
  const at::Tensor x = make_leaf({7, 3});
  const at::Tensor weights = make_leaf({14});
  std::vector<at::Tensor> inputs = layer->parameters();
  inputs.insert(inputs.end(), {x, weights});
  const auto run_forward = [&] {
    at::manual_seed(0);
    return layer->forward(block, x, weights);
  };
  EXPECT_TRUE(test::has_numerical_gradients(run_forward, inputs));
}

TEST_P(Layers, MatchAcrossAllCodePaths) {
  const Graph block = test::make_random_edges(Graph::Kind::block, 60, 50, 400);
  const at::Tensor weights = at::rand({400});
  for (const auto [in_features, out_features] : {std::pair{4, 40}, std::pair{40, 4}}) {
    const auto layer = make_test_layer(GetParam(), in_features, out_features);
    const at::Tensor x = at::randn({60, in_features}).relu();
    const auto reference = [&] { return layer->forward(block, x, weights); };
    Rows constant = x;
    constant.mark_constant();
    const std::vector<test::TensorFunction> code_paths{
        [&] { return layer->forward(block, x.to_sparse(), weights); },
        [&] {
          return layer->forward(block, Rows::view(x.flip(0), {}, at::arange(59, -1, -1, at::kInt)), weights);
        },
        [&] { return layer->forward(block, {x, x.slice(0, 0, 50)}, weights); },
        [&] { return layer->forward(block, constant, weights); },
        [&] { return layer->combine({block, layer->project(x), x.slice(0, 0, 50), weights}); }};
    for (const test::TensorFunction& code_path : code_paths)
      EXPECT_TRUE(test::matches_reference(code_path, reference, layer->parameters()))
          << &code_path - code_paths.data();
  }
}

TEST_P(Layers, HaveFiniteGradientsOnEmptyGraphs) {
  for (const int64_t node_count : {3, 0}) {
    const auto layer = make_test_layer(GetParam(), 2, 4);
    const at::Tensor output = layer->forward(Graph::block(make_ids({}), make_ids({}), node_count, node_count),
                                             at::ones({node_count, 2}));
    output.sum().backward();
    EXPECT_TRUE(output.isfinite().all().item<bool>());
    for (const at::Tensor& parameter : layer->parameters())
      EXPECT_TRUE(parameter.grad().isfinite().all().item<bool>());
  }
}

TEST(SAGEConv, IsolatedSeedGetsOnlySelfTerm) {
  for (const char* aggregator : {"mean", "pool", "lstm"}) {
    SAGEConv layer(2, 4, aggregator);
    const at::Tensor x = at::randn({3, 2});
    EXPECT_TRUE(
        is_close(layer(Graph::block(make_ids({2}), make_ids({1}), 3, 2), x)[0], layer->fc_self(x[0])));
  }
}

TEST(SAGEConv, AcceptsDistinctSourceAndDestinationDimensions) {
  const Graph graph = Graph::bipartite(make_ids({0, 1}), make_ids({2, 2}), 2, 3);
  SAGEConv layer(Widths{5, 3}, 4);
  const at::Tensor src = at::randn({2, 5});
  const at::Tensor dst = at::randn({3, 3});
  EXPECT_TRUE(
      is_close(layer(graph, std::pair{src, dst})[2], layer->fc_self(dst[2]) + layer->fc_neigh(src.mean(0))));
}

TEST(SAGEConv, AppliesTheActivationThenTheNormThenTheResidual) {
  const Graph graph = test::make_random_edges(Graph::Kind::homogeneous, 9, 9, 30);
  const at::Tensor x = at::randn({9, 4});
  at::manual_seed(0);
  SAGEConv reference(4, 4);
  at::manual_seed(0);
  const torch::nn::AnyModule norm(torch::nn::LayerNorm(std::vector<int64_t>{4}));
  SAGEConv full(
      4, 4, "mean",
      ConvOptions{
          .activation = [](const at::Tensor& h) { return h.tanh(); }, .norm = norm, .residual = true});
  EXPECT_TRUE(is_close(full(graph, x), at::layer_norm(reference(graph, x).tanh(), {4}) + x));
}

TEST(SAGEConv, BlockDestinationsReuseSourceDropoutMask) {
  SAGEConv layer(32, 32, "mean", ConvOptions{.feat_drop = 0.5});
  layer->fc_self->weight.detach().copy_(at::eye(32));
  layer->fc_neigh->weight.detach().copy_(-at::eye(32));
  const Graph self_loops = Graph::block(make_ids({0, 1}), make_ids({0, 1}), 3, 2);
  EXPECT_EQ(layer(self_loops, at::ones({3, 32})).count_nonzero().item<int64_t>(), 0);
}

TEST(SAGEConv, AggregatesConstantRowsOnlyOnce) {
  const Graph graph = test::make_random_edges(Graph::Kind::homogeneous, 9, 9, 30);
  SAGEConv layer(4, 2);
  const at::Tensor x = at::randn({9, 4});
  Rows rows = x;
  rows.mark_constant();
  const at::Tensor expected = layer(graph, rows);
  x.zero_();  // violates mark_constant(), to verify that the rows are not read again
  EXPECT_TRUE(layer(graph, rows).equal(expected));
}

TEST(SAGEConv, ReportsInvalidArguments) {
  const Graph block = Graph::block(make_ids({2}), make_ids({0}), 4, 3);
  EXPECT_THAT([] { SAGEConv(2, 2, "median"); }, fails_with("median", "mean, gcn, pool, lstm"));
  EXPECT_THAT([] { SAGEConv(Widths{2, 3}, 2, "gcn"); }, fails_with("2 and 3"));
  SAGEConv layer(2, 2);
  EXPECT_THAT([&] { layer(block, at::ones({3, 2})); }, fails_with("3 rows", "4 source"));
  EXPECT_THAT([&] { layer(block, at::ones({4, 5})); }, fails_with("dimension 5", "expects 2"));
  EXPECT_THAT([&] { layer(block, at::ones({4, 2}), at::ones({6})); }, fails_with("[6]", "1 edges"));
}

TEST(Stack, UsesDglParameterNames) {
  const auto get_parameter_names = [](const StackOptions& options) {
    return Stack(options, {2, 1, 2}).named_parameters().keys();
  };
  EXPECT_THAT(
      get_parameter_names({}),
      UnorderedElementsAre("layers.0.fc_neigh.weight", "layers.0.fc_self.weight", "layers.0.fc_self.bias"));
  EXPECT_THAT(get_parameter_names({.aggregator = "gcn"}),
              UnorderedElementsAre("layers.0.fc_neigh.weight", "layers.0.bias"));
  EXPECT_THAT(get_parameter_names({.aggregator = "pool"}),
              testing::IsSupersetOf({"layers.0.fc_pool.weight", "layers.0.fc_pool.bias"}));
  EXPECT_THAT(get_parameter_names({.aggregator = "lstm"}),
              testing::IsSupersetOf({"layers.0.lstm.weight_ih_l0", "layers.0.lstm.bias_hh_l0"}));
  EXPECT_THAT(get_parameter_names({.model = "gcn"}),
              UnorderedElementsAre("layers.0.weight", "layers.0.bias"));
}

}  // namespace
}  // namespace shardsage
