// Compares the attention and relational layers with their formulas in plain LibTorch.
#include <shardsage/base/parallel.h>
#include <shardsage/nn/gat_conv.h>
#include <shardsage/nn/hetero_graph_conv.h>
#include <shardsage/nn/rel_graph_conv.h>
#include <shardsage/nn/sage_conv.h>

#include "nn/gradients.h"
#include "nn/references.h"

namespace shardsage {
namespace {

using test::fails_with;
using test::make_leaf;
using test::matches_reference;
using test::sum_by_destination;
using testing::UnorderedElementsAre;

struct AttentionCase {
  const Graph& graph;
  at::Tensor src;
  at::Tensor dst;
  at::Tensor edge_features;
  at::Tensor edge_weight;
};

// Covers both versions, which it tells apart by the names of their parameters. The layer has two heads and a
// residual.
at::Tensor compute_reference_attention(const AttentionConv& layer, const AttentionCase& inputs) {
  const auto parameters = layer.named_parameters();
  const auto apply_linear = [&](const std::string& name, const at::Tensor& x) {
    const std::string prefix = parameters.contains(name + ".weight") ? name : "fc";
    const at::Tensor* bias = parameters.find(prefix + ".bias");
    return at::linear(x, parameters[prefix + ".weight"], bias != nullptr ? *bias : at::Tensor())
        .unflatten(1, {2, -1});
  };
  const auto [sources, destinations] = inputs.graph.edges();
  const at::Tensor u = apply_linear("fc_src", inputs.src).index_select(0, sources);
  const at::Tensor v = apply_linear("fc_dst", inputs.dst).index_select(0, destinations);
  const at::Tensor e = apply_linear("fc_edge", inputs.edge_features);
  const at::Tensor scores =
      parameters.contains("attn")
          ? (at::leaky_relu(u + v + e, 0.2) * parameters["attn"]).sum(2, true)
          : at::leaky_relu((u * parameters["attn_l"] + v * parameters["attn_r"] + e * parameters["attn_edge"])
                               .sum(2, true),
                           0.2);
  const at::Tensor attention =
      test::compute_reference_softmax(inputs.graph, scores) * inputs.edge_weight.view({-1, 1, 1});
  const at::Tensor out = sum_by_destination(inputs.graph, attention * (u + e)) +
                         (parameters.contains("res_fc.weight") ? apply_linear("res_fc", inputs.dst)
                                                               : inputs.dst.unflatten(1, {2, -1}));
  return (parameters.contains("bias") ? out + parameters["bias"].view({2, -1}) : out).relu();
}

std::shared_ptr<AttentionConv> make_attention_layer(int version, Widths in_features) {
  const AttentionOptions options{.residual = true, .edge_features = 3};
  if (version == 1) return GATConv(in_features, 5, 2, options, ConvOptions{.activation = relu}).ptr();
  return GATv2Conv(in_features, 5, 2, options, ConvOptions{.activation = relu}).ptr();
}

TEST(AttentionConv, MatchesReferenceForEachOrderAndInputForm) {
  at::manual_seed(3);
  for (const int version : {1, 2}) {
    // GATConv aggregates first only on the block with few destinations.
    for (const auto& [destination_count, in_features] : {std::pair{6, 7}, {60, 10}, {6, 10}}) {
      const Graph block = test::make_random_edges(Graph::Kind::block, 60, destination_count, 50);
      const auto layer = make_attention_layer(version, in_features);
      const at::Tensor x = make_leaf({60, in_features});
      const AttentionCase inputs{block, x, x.narrow(0, 0, destination_count), make_leaf({50, 3}),
                                 make_leaf({50})};
      std::vector<at::Tensor> leaves =
          test::randomize_parameters(*layer, {inputs.edge_features, inputs.edge_weight});
      const auto matches_for = [&](const Rows& rows) {
        return matches_reference(
            [&] { return layer->forward(block, rows, inputs.edge_weight, inputs.edge_features); },
            [&] { return compute_reference_attention(*layer, inputs); }, leaves, 1e-4);
      };
      EXPECT_TRUE(matches_for(Rows::view(x.detach().flip(0), {}, at::arange(60, at::kInt).flip(0))))
          << version;
      EXPECT_TRUE(matches_for(x.detach().to_sparse())) << version;
      leaves.push_back(x);
      EXPECT_TRUE(matches_for(x)) << version;
    }
  }
}

TEST(GATConv, ChunksOfDestinationsMatchOnePass) {
  at::manual_seed(3);
  // Only a block whose edges are numbered by destination is divided into chunks.
  const int64_t destination_count = 512 * get_thread_count() + 100;
  const int64_t source_count = 4 * destination_count;
  const auto [sources, destinations] =
      test::make_random_edges(Graph::Kind::block, source_count, destination_count, 2 * destination_count)
          .edges();
  const Graph block =
      Graph::block(sources, std::get<0>(destinations.sort()), source_count, destination_count);
  const Graph sampled_block(Graph::Kind::block, {block.in_csr().indptr, block.in_csr().indices},
                            source_count);
  const at::Tensor x = make_leaf({source_count, 256});
  for (const int64_t head_features : {16, 64}) {
    GATConv layer(256, head_features, 4, AttentionOptions{.residual = true},
                  ConvOptions{.activation = relu, .dropout = 0.5});
    std::vector<at::Tensor> leaves = layer->parameters();
    leaves.push_back(x);
    const auto run_on = [&](const Graph& graph) {
      return [&] { return at::manual_seed(0), layer(graph, x); };
    };
    EXPECT_TRUE(matches_reference(run_on(sampled_block), run_on(block), leaves, 1e-3)) << head_features;
  }
}

TEST(AttentionConv, AcceptsPairOfInputs) {
  at::manual_seed(3);
  const Graph graph = test::make_random_edges(Graph::Kind::bipartite, 9, 12, 40);
  for (const int version : {1, 2}) {
    const auto layer = make_attention_layer(version, {4, 6});
    const AttentionCase inputs{graph, make_leaf({9, 4}), make_leaf({12, 6}), make_leaf({40, 3}),
                               at::ones({40})};
    EXPECT_TRUE(matches_reference(
        [&] { return layer->forward(graph, {inputs.src, inputs.dst}, {}, inputs.edge_features); },
        [&] { return compute_reference_attention(*layer, inputs); },
        test::randomize_parameters(*layer, {inputs.src, inputs.dst}), 1e-4));
  }
}

TEST(AttentionConv, DropsAttentionOnlyInTraining) {
  const Graph graph = test::make_random_edges(Graph::Kind::homogeneous, 9, 9, 40);
  const at::Tensor x = at::randn({9, 4});
  GATConv layer(4, 3, 2, AttentionOptions{.attn_drop = 0.5});
  EXPECT_FALSE(layer(graph, x).equal(layer(graph, x)));
  layer->eval();
  EXPECT_TRUE(layer(graph, x).equal(layer(graph, x)));
}

TEST(AttentionConv, UsesDglParameterNamesAndReportsInvalidArguments) {
  EXPECT_THAT(GATConv(4, 3, 2)->named_parameters().keys(),
              UnorderedElementsAre("fc.weight", "attn_l", "attn_r", "bias"));
  EXPECT_THAT(GATConv(Widths(4, 4), 3, 2, AttentionOptions{.residual = true})->named_parameters().keys(),
              UnorderedElementsAre("fc_src.weight", "fc_dst.weight", "attn_l", "attn_r", "res_fc.weight",
                                   "res_fc.bias"));
  EXPECT_THAT(GATv2Conv(4, 3, 2)->named_parameters().keys(),
              UnorderedElementsAre("fc_src.weight", "fc_src.bias", "fc_dst.weight", "fc_dst.bias", "attn"));
  const Graph graph = test::make_random_edges(Graph::Kind::homogeneous, 5, 5, 8);
  const at::Tensor x = at::ones({5, 4});
  EXPECT_THAT([&] { make_attention_layer(1, 4)->forward(graph, x); },
              fails_with("edge features of dimension 3"));
  EXPECT_THAT([&] { make_attention_layer(2, 4)->forward(graph, x, {}, at::ones({8, 2})); },
              fails_with("[8, 2]", "[8, 3]"));
  EXPECT_THAT([&] { GATConv(4, 3, 2)->forward(graph, x, {}, at::ones({8, 2})); },
              fails_with("edge_features is 0"));
}

TEST(RelGraphConv, MatchesReferenceWithAndWithoutBases) {
  at::manual_seed(4);
  const Graph block = test::make_random_edges(Graph::Kind::block, 12, 7, 60);
  // Relation 2 has no edges.
  const at::Tensor etypes = test::make_ids({0, 1, 3, 4}).index_select(0, at::randint(4, {60}, at::kLong));
  const at::Tensor x = make_leaf({12, 6});
  const at::Tensor norm = make_leaf({60, 1});
  for (const int64_t basis_count : {0, 2}) {
    RelGraphConv layer(6, 9, 5, RelGraphOptions{.num_bases = basis_count});
    const auto parameters = layer->named_parameters();
    const auto compute_reference = [&] {
      at::Tensor weights = parameters["linear_r.W"];
      if (basis_count > 0) weights = parameters["linear_r.coeff"].mm(weights.flatten(1)).view({5, 6, 9});
      const at::Tensor messages =
          x.index_select(0, block.edges().first).unsqueeze(1).bmm(weights.index_select(0, etypes)).squeeze(1);
      return sum_by_destination(block, messages * norm) + parameters["h_bias"] +
             x.narrow(0, 0, 7).mm(parameters["loop_weight"]);
    };
    EXPECT_TRUE(matches_reference([&] { return layer(block, x, etypes, norm); }, compute_reference,
                                  test::randomize_parameters(*layer, {x, norm})));
    EXPECT_THAT([&] { layer(block, x, etypes + 1); }, fails_with("relation 5", "[0, 5)"));
  }
}

TEST(HeteroGraphConv, SumsTheEdgeTypesOfEachDestinationType) {
  const HeteroGraph graph{
      {{"user", "follows", "user"}, test::make_random_edges(Graph::Kind::block, 8, 3, 10)},
      {{"item", "bought_by", "user"}, test::make_random_edges(Graph::Kind::bipartite, 6, 3, 10)},
      {{"user", "buys", "item"}, test::make_random_edges(Graph::Kind::bipartite, 8, 2, 10)}};
  const std::map<std::string, std::shared_ptr<Conv>> layers{{"follows", SAGEConv(4, 6).ptr()},
                                                            {"bought_by", GATConv(Widths(5, 4), 3, 2).ptr()},
                                                            {"buys", SAGEConv(Widths(4, 5), 6).ptr()}};
  HeteroGraphConv layer(layers);
  const TensorsByType x{{"user", at::randn({8, 4})}, {"item", at::randn({6, 5})}};
  const auto run_layer = [&](const CanonicalEdgeType& type) {
    const Graph& edges = graph.at(type);
    return layers.at(type.name)->forward(
        edges, {x.at(type.source_type), x.at(type.destination_type).narrow(0, 0, edges.num_dst())});
  };
  const TensorsByType out = layer(graph, x);
  EXPECT_TRUE(test::is_close(
      out.at("user"), run_layer({"user", "follows", "user"}) + run_layer({"item", "bought_by", "user"})));
  EXPECT_TRUE(test::is_close(out.at("item"), run_layer({"user", "buys", "item"})));
  EXPECT_EQ(layer(graph, TensorsByType{{"user", x.at("user")}}).size(), 1U);
  EXPECT_TRUE(layer->named_parameters().contains("mods.buys.fc_neigh.weight"));
}

}  // namespace
}  // namespace shardsage
