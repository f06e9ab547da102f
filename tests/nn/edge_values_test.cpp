// Compares the fused edge kernels with LibTorch references that store one value per edge.
#include <shardsage/nn/edge_softmax.h>
#include <shardsage/nn/edge_values.h>
#include <shardsage/nn/grouped_linear.h>
#include <shardsage/nn/message_passing.h>

#include "nn/backends.h"
#include "nn/gradients.h"
#include "nn/references.h"

namespace shardsage {
namespace {

using test::fails_with;
using test::is_close;
using test::make_leaf;
using test::matches_reference;
using test::sum_by_destination;

class EdgeKernels : public test::BackendTest {};
INSTANTIATE_TEST_SUITE_P(Each, EdgeKernels, testing::ValuesIn(test::list_backends()), test::get_backend_name);

TEST_P(EdgeKernels, NonlinearSumsAndDotsMatchReference) {
  // Destination 0 has more edges than a chunk of the GPU kernel.
  const Graph host_graph = test::make_random_edges(Graph::Kind::bipartite, 40, 9, 500);
  const Graph graph = to_device(host_graph);
  for (const auto& [head_count, dimension] : {std::pair{1, 1}, {3, 5}, {2, 16}, {1, 150}}) {
    const at::Tensor u = make_leaf({40, head_count * dimension});
    const at::Tensor v = make_leaf({9, head_count * dimension});
    const at::Tensor features = at::randn({500, 3}).relu().requires_grad_();
    const at::Tensor feature_weight = make_leaf({head_count * dimension, 3});
    const at::Tensor weights = make_leaf({500, head_count});
    const at::Tensor vector = make_leaf({head_count, dimension});
    for (const float slope : {0.0F, 0.2F, 1.0F}) {
      const auto make_values = [&] {
        return EdgeValues{{to_device(u), EdgeIndex::to_sources(graph)},
                          {to_device(v), EdgeIndex::to_destinations(graph)},
                          to_device(features),
                          to_device(feature_weight),
                          slope};
      };
      const auto compute_values = [&] {
        const auto [sources, destinations] = host_graph.edges();
        return at::leaky_relu(u.index_select(0, sources) + v.index_select(0, destinations) +
                                  features.mm(feature_weight.t()),
                              slope)
            .unflatten(1, {head_count, -1});
      };
      EXPECT_TRUE(matches_reference(
          [&] {
            return sum_edge_values(make_values(), to_device(weights), EdgeIndex::to_destinations(graph));
          },
          [&] { return sum_by_destination(host_graph, compute_values() * weights.unsqueeze(2)).flatten(1); },
          {u, v, features, feature_weight, weights}))
          << dimension << " " << slope;
      EXPECT_TRUE(matches_reference(
          [&] {
            return dot_edge_values(make_values(), broadcast_to_edges(to_device(vector), 500), head_count);
          },
          [&] { return (compute_values() * vector).sum(2); }, {u, v, features, feature_weight, vector}))
          << dimension << " " << slope;
    }
  }
}

TEST_P(EdgeKernels, SumOfOperandPairsMatchesReference) {
  const Graph host_graph = test::make_random_edges(Graph::Kind::bipartite, 40, 30, 60);
  const Graph graph = to_device(host_graph);
  const at::Tensor u = make_leaf({40, 3 * 21});
  const at::Tensor v = make_leaf({30, 3 * 21});
  const at::Tensor weights = make_leaf({60, 3});
  const EdgeIndex destinations = EdgeIndex::to_destinations(graph);
  const auto compute = [&] {
    return sum_edge_values({.first = {to_device(u), EdgeIndex::to_sources(graph)},
                            .second = {to_device(v), destinations},
                            .negative_slope = 0.2F},
                           to_device(weights), destinations);
  };
  const auto compute_reference = [&] {
    const at::Tensor sums =
        u.index_select(0, host_graph.edges().first) + v.index_select(0, host_graph.edges().second);
    return sum_by_destination(host_graph, at::leaky_relu(sums, 0.2) * weights.repeat_interleave(21, 1));
  };
  EXPECT_TRUE(matches_reference(compute, compute_reference, {u, v, weights}));
}

TEST_P(EdgeKernels, HeadsShareValuesOfTensorsAndViews) {
  const Graph host_graph = test::make_random_edges(Graph::Kind::block, 30, 20, 70);
  const Graph graph = to_device(host_graph);
  const at::Tensor weights = make_leaf({70, 3});
  const at::Tensor other = make_leaf({20, 3 * 77});
  const at::Tensor x = make_leaf({30, 77});
  const at::Tensor index = at::randint(12, {30}, at::kInt);
  const at::Tensor table = at::randn({12, 77});
  for (const Rows& rows :
       {Rows(x), Rows::view(table.slice(0, 0, 5), table.slice(0, 5), index),
        Rows::view(table.slice(0, 0, 5).to(at::kHalf), table.slice(0, 5).to(at::kHalf), index)}) {
    const auto make_values = [&] { return EdgeValues{{to_device(rows), EdgeIndex::to_sources(graph)}}; };
    const auto gather_sources = [&] {
      return rows.tensor().index_select(0, host_graph.edges().first).unsqueeze(1);
    };
    EXPECT_TRUE(matches_reference(
        [&] {
          return sum_edge_values(make_values(), to_device(weights), EdgeIndex::to_destinations(graph),
                                 HeadLayout::shared_values);
        },
        [&] { return sum_by_destination(host_graph, gather_sources() * weights.unsqueeze(2)).flatten(1); },
        {x, weights}));
    EXPECT_TRUE(matches_reference(
        [&] {
          return dot_edge_values(make_values(), {to_device(other), EdgeIndex::to_destinations(graph)}, 3,
                                 HeadLayout::shared_values);
        },
        [&] {
          return (gather_sources() * other.index_select(0, host_graph.edges().second).view({70, 3, 77}))
              .sum(2);
        },
        {x, other}));
  }
}

TEST_P(EdgeKernels, SoftmaxIsStableAndMatchesReference) {
  const Graph graph = test::make_random_edges(Graph::Kind::bipartite, 5, 30, 80);
  const at::Tensor scores = make_leaf({80, 3, 1});
  EXPECT_TRUE(matches_reference([&] { return edge_softmax(to_device(graph), to_device(scores + 200)); },
                                [&] { return test::compute_reference_softmax(graph, scores); }, {scores},
                                1e-4));
}

TEST_P(EdgeKernels, EachHeadHasItsOwnWeight) {
  const at::Tensor x = make_leaf({200, 3 * 20});
  const at::Tensor weight = make_leaf({3 * 7, 20});
  EXPECT_TRUE(matches_reference(
      [&] { return multiply_heads(to_device(x), to_device(weight), 3); },
      [&] { return (x.view({200, 3, 1, 20}) * weight.view({3, 7, 20})).sum(3).flatten(1); }, {x, weight}));
}

TEST(EdgeValues, FeatureGradientsSpanSeveralChunks) {
  const Graph graph = test::make_random_edges(Graph::Kind::bipartite, 10, 10, 2500);
  const at::Tensor u = at::randn({10, 1024});
  const at::Tensor features = make_leaf({2500, 2});
  const at::Tensor weight = make_leaf({1024, 2});
  const EdgeValues values{.first = {u, EdgeIndex::to_sources(graph)},
                          .features = features,
                          .feature_weight = weight,
                          .negative_slope = 0};
  EXPECT_TRUE(matches_reference(
      [&] { return sum_edge_values(values, at::ones({2500, 1}), EdgeIndex::to_destinations(graph)); },
      [&] {
        return sum_by_destination(graph,
                                  (u.index_select(0, graph.edges().first) + features.mm(weight.t())).relu());
      },
      {features, weight}, 1e-3));
}

TEST(EdgeDropout, DependsOnDestinationIdAndNotOnBlockOrder) {
  const auto compute_mask = [](const at::Tensor& ids) {
    Graph block = Graph::block(at::zeros({400}, at::kLong), at::arange(400).div(200, "floor"), 2, 2);
    block.set_parent_info({.ids = ids.to(at::kInt), .key = RandomKey(3)});
    return edge_dropout(block, at::ones({400, 4}), 0.25, true).view({2, -1});
  };
  const at::Tensor mask = compute_mask(test::make_ids({7, 9}));
  EXPECT_TRUE(mask.equal(compute_mask(test::make_ids({9, 7})).flip(0)));
  EXPECT_FALSE(mask[0].equal(mask[1]));
  EXPECT_NEAR(mask.eq(0).to(at::kFloat).mean().item<float>(), 0.25, 0.04);
  EXPECT_NEAR(mask.mean().item<float>(), 1, 0.06);
}

TEST(ApplyEdges, BuiltInFunctionsBroadcastAndMatchUserFunctions) {
  Graph graph = test::make_random_edges(Graph::Kind::bipartite, 8, 5, 30);
  const at::Tensor u = make_leaf({8, 2, 6});
  const at::Tensor v = make_leaf({5, 6});
  graph.srcdata().set("u", u);
  graph.dstdata().set("v", v);
  const auto compute = [&](const MessageFunction& message) {
    return [&graph, message] { return apply_edges(graph, message), graph.edata()["out"]; };
  };
  const EdgeFunction add = [](const EdgeBatch& edges) {
    return Named{{"out", edges.src["u"] + edges.dst["v"].unsqueeze(1)}};
  };
  const EdgeFunction dot = [](const EdgeBatch& edges) {
    return Named{{"out", (edges.src["u"] * edges.dst["v"].unsqueeze(1)).sum(2, true)}};
  };
  EXPECT_TRUE(matches_reference(compute(fn::u_add_v("u", "v", "out")), compute(add), {u, v}));
  EXPECT_TRUE(matches_reference(compute(fn::u_dot_v("u", "v", "out")), compute(dot), {u, v}));
  update_all(graph, fn::u_dot_v("u", "v", "m"), fn::sum("m", "total"));
  EXPECT_TRUE(is_close(graph.dstdata()["total"], sum_by_destination(graph, graph.edata()["out"])));

  graph.dstdata().set("v", at::ones({5, 4}));
  EXPECT_THAT([&] { apply_edges(graph, fn::u_add_v("u", "v", "out")); }, fails_with("[2, 6]", "[4]"));
  EXPECT_THAT([&] { edge_softmax(graph, at::ones({7})); }, fails_with("[7]", "30 edges"));
}

}  // namespace
}  // namespace shardsage
