#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/message_passing.h>

#include "nn/gradients.h"
#include "support/devices.h"

namespace shardsage {
namespace {

using test::fails_with;
using test::make_column;
using test::make_ids;
using test::make_leaf;

const std::array kReducers{fn::sum, fn::mean, fn::max, fn::min};

Graph make_example_block() {
  Graph block = Graph::block(make_ids({2, 3, 0}), make_ids({0, 0, 1}), 4, 3);
  block.srcdata().set("h", make_column({1, 2, 4, -8}));
  return block;
}

at::Tensor run_update_all(Graph graph, const MessageFunction& message, const ReduceFunction& reduce) {
  update_all(graph, message, reduce);
  return graph.dstdata()["out"];
}

NodeFunction make_reference_reducer(size_t reducer_index) {
  return [reducer_index](const NodeBatch& nodes) -> Named {
    const at::Tensor messages = nodes.mailbox["m"];
    return {{"out", std::array{messages.sum(1), messages.mean(1), messages.amax(1),
                               messages.amin(1)}[reducer_index]}};
  };
}

TEST(UpdateAll, MatchesWorkedExample) {
  const std::array expected{make_column({-4, 1, 0}), make_column({-2, 1, 0}), make_column({4, 1, 0}),
                            make_column({-8, 1, 0})};
  for (size_t i = 0; i < kReducers.size(); ++i) {
    EXPECT_TRUE(run_update_all(make_example_block(), fn::copy_u("h", "m"), kReducers[i]("m", "out"))
                    .equal(expected[i]));
    EXPECT_TRUE(run_update_all(make_example_block(), fn::copy_u("h", "m"), make_reference_reducer(i))
                    .equal(expected[i]));
  }
}

TEST(UpdateAll, UserFunctionsSeeAllDataAndMessagesInEdgeOrder) {
  Graph graph = Graph::bipartite(make_ids({2, 0, 1, 0}), make_ids({1, 0, 1, 1}), 3, 3);
  graph.srcdata().set("u", make_ids({1, 2, 3}));
  graph.dstdata().set("v", make_ids({10, 20, 30}));
  graph.edata().set("e", make_ids({100, 200, 300, 400}));
  update_all(
      graph,
      [](const EdgeBatch& edges) -> Named {
        return {{"m", edges.src["u"] + edges.dst["v"] + edges.data["e"]}};
      },
      [](const NodeBatch& nodes) -> Named {
        return {{"first", nodes.mailbox["m"].select(1, 0)},
                {"last", nodes.mailbox["m"].select(1, -1) + nodes.data["v"]}};
      },
      [](const NodeBatch& nodes) -> Named { return {{"v", nodes.data["v"] + nodes.data["first"]}}; });
  EXPECT_THAT(test::to_vector(graph.dstdata()["last"]), testing::ElementsAre(221, 441, 0));
  EXPECT_THAT(test::to_vector(graph.dstdata()["v"]), testing::ElementsAre(221, 143, 30));
}

struct OperandShapes {
  std::vector<int64_t> u;
  std::vector<int64_t> e;
};
const std::vector<OperandShapes> kRowShapes{{{}, {}},         {{5}, {1}},       {{5}, {}}, {{5}, {5}},
                                            {{2, 3}, {2, 1}}, {{2, 3}, {1, 3}}, {{1}, {4}}};
const std::array kMessages{fn::copy_u("u", "m"), fn::copy_e("e", "m"), fn::u_mul_e("u", "e", "m")};

Graph add_operands(Graph graph, OperandShapes shapes) {
  shapes.u.insert(shapes.u.begin(), graph.num_src());
  shapes.e.insert(shapes.e.begin(), graph.num_edges());
  graph.srcdata().set("u", make_leaf(shapes.u));
  graph.edata().set("e", make_leaf(shapes.e));
  return graph;
}

TEST(UpdateAll, FusedAndUserFunctionsAgree) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    at::manual_seed(seed);
    const int64_t num_dst = *rc::gen::inRange(0, 20);
    const int64_t num_src = num_dst + *rc::gen::inRange(0, 10);
    const Graph graph =
        add_operands(test::make_random_edges(Graph::Kind::block, num_src, num_dst, *rc::gen::inRange(0, 80)),
                     kRowShapes[seed % kRowShapes.size()]);
    for (const fn::Message& message : kMessages) {
      for (size_t i = 0; i < kReducers.size(); ++i) {
        RC_ASSERT(static_cast<bool>(
            test::matches_reference([&] { return run_update_all(graph, message, kReducers[i]("m", "out")); },
                                    [&] { return run_update_all(graph, message, make_reference_reducer(i)); },
                                    {graph.srcdata()["u"], graph.edata()["e"]}, 1e-4)));
      }
    }
  }));
}

class UpdateAllOnDevice : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Gpu, UpdateAllOnDevice, testing::ValuesIn(test::kGpus),
                         [](const auto& gpu) { return gpu.param; });

TEST_P(UpdateAllOnDevice, GraphBuiltOnDeviceMatchesCpu) {
  SKIP_WITHOUT(GetParam());
  const at::Device device = test::attach_device(Group(), GetParam()).device();
  for (size_t seed = 0; seed < kRowShapes.size(); ++seed) {
    at::manual_seed(seed);
    const Graph graph =
        add_operands(test::make_random_edges(Graph::Kind::block, 20, 15, 12 * seed), kRowShapes[seed]);
    const auto build_on_device = [&] {
      Graph device_graph =
          Graph::block(graph.edges().first.to(device), graph.edges().second.to(device), 20, 15);
      device_graph.srcdata().set("u", graph.srcdata()["u"].to(device));
      device_graph.edata().set("e", graph.edata()["e"].to(device));
      return device_graph;
    };
    for (const fn::Message& message : kMessages) {
      for (size_t i = 0; i <= kReducers.size(); ++i) {
        const ReduceFunction reduce =
            i < kReducers.size() ? ReduceFunction(kReducers[i]("m", "out")) : make_reference_reducer(1);
        EXPECT_TRUE(
            test::matches_reference([&] { return run_update_all(build_on_device(), message, reduce); },
                                    [&] { return run_update_all(graph, message, reduce); },
                                    {graph.srcdata()["u"], graph.edata()["e"]}));
      }
    }
  }
}

TEST(UpdateAll, HasNumericalGradients) {
  at::manual_seed(0);
  const Graph graph = add_operands(test::make_random_edges(Graph::Kind::block, 7, 5, 12), {{3}, {1}});
  const EdgeFunction user_function = [](const EdgeBatch& edges) -> Named {
    return {{"m", edges.src["u"].sin() * edges.data["e"]}};
  };
  for (const MessageFunction& message :
       std::vector<MessageFunction>{kMessages[0], kMessages[1], kMessages[2], user_function}) {
    for (size_t i = 0; i < kReducers.size(); ++i) {
      for (const ReduceFunction& reduce :
           std::vector<ReduceFunction>{kReducers[i]("m", "out"), make_reference_reducer(i)}) {
        EXPECT_TRUE(test::has_numerical_gradients([&] { return run_update_all(graph, message, reduce); },
                                                  {graph.srcdata()["u"], graph.edata()["e"]}))
            << i;
      }
    }
  }
}

TEST(UpdateAll, UserFunctionsHaveASecondDerivative) {
  Graph graph = Graph::homogeneous(make_ids({0, 0, 1}), make_ids({1, 2, 2}), 3);
  const at::Tensor h = make_column({1, 2, 4}).requires_grad_();
  graph.ndata().set("h", h);
  const EdgeFunction cube = [](const EdgeBatch& edges) -> Named { return {{"m", edges.src["h"].pow(3)}}; };
  run_update_all(graph, cube, make_reference_reducer(0)).sum().backward({}, true, /*create_graph=*/true);
  const at::Tensor first = std::exchange(h.mutable_grad(), {});
  first.sum().backward();
  EXPECT_TRUE(h.grad().equal(make_column({12, 12, 0})));
}

TEST(UpdateAll, ResultDoesNotRetainPreviousResult) {
  for (const ReduceFunction& reduce :
       std::vector<ReduceFunction>{fn::sum("m", "out"), fn::max("m", "out"), make_reference_reducer(0)}) {
    Graph graph = add_operands(make_example_block(), {{3}, {1}});
    update_all(graph, kMessages[0], reduce);
    const at::Tensor first = graph.dstdata()["out"];
    update_all(graph, kMessages[0], reduce);
    EXPECT_EQ(first.use_count(), 1);
  }
}

TEST(UpdateAll, ResultReleasesGraphAfterBackward) {
  at::Tensor indices;
  const at::Tensor loss = [&] {
    const Graph graph = add_operands(make_example_block(), {{3}, {1}});
    indices = graph.in_csr().indices;
    return run_update_all(graph, kMessages[0], fn::sum("m", "out")).sum();
  }();
  EXPECT_GT(indices.use_count(), 1);
  loss.backward();
  EXPECT_EQ(indices.use_count(), 1);
  EXPECT_THAT([&] { loss.backward(); }, fails_with("retain_graph"));
}

TEST(UpdateAll, AcceptsSparseAndZeroDimensionFeatures) {
  Graph graph = make_example_block();
  graph.srcdata().set("h", graph.srcdata()["h"].to_sparse());
  const EdgeFunction dense = [](const EdgeBatch& edges) -> Named {
    return {{"m", edges.src["h"].to_dense()}};
  };
  EXPECT_TRUE(run_update_all(graph, dense, fn::sum("m", "out")).equal(make_column({-4, 1, 0})));
  const at::Tensor weights = make_leaf({3});
  aggregate(graph, at::zeros({4, 0}), {weights}).sum().backward();
  EXPECT_TRUE(weights.grad().equal(at::zeros({3})));
}

TEST(UpdateAll, ReportsInvalidArguments) {
  Graph block = make_example_block();
  EXPECT_THAT([&] { run_update_all(block, fn::copy_u("x", "m"), fn::sum("m", "out")); },
              fails_with("no field 'x'", "\"h\""));
  EXPECT_THAT([&] { run_update_all(block, fn::copy_u("h", "m"), fn::sum("n", "out")); },
              fails_with("'n'", "'m'"));
  const EdgeFunction wrong_row_count = [](const EdgeBatch&) -> Named { return {{"m", at::ones({2})}}; };
  EXPECT_THAT([&] { run_update_all(block, wrong_row_count, fn::sum("m", "out")); },
              fails_with("2 rows", "3 messages"));
  block = add_operands(block, {{3}, {2}});
  EXPECT_THAT([&] { run_update_all(block, kMessages[2], fn::sum("m", "out")); }, fails_with("[3]", "[2]"));
  block.srcdata().set("h", at::ones({4}, at::kDouble));
  EXPECT_THAT([&] { run_update_all(block, fn::copy_u("h", "m"), fn::sum("m", "out")); },
              fails_with("float32", "Double"));
}

}  // namespace
}  // namespace shardsage
