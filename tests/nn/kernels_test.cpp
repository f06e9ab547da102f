// Compares each kernel with a LibTorch reference, on every instruction set that this machine supports and on
// a GPU.
#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/cross_entropy.h>
#include <shardsage/nn/linear.h>
#include <shardsage/nn/precision.h>
#include <shardsage/tensor/allocator.h>

#include "nn/backends.h"
#include "nn/gradients.h"

namespace shardsage {
namespace {

using test::is_close;
using test::make_leaf;
using test::matches_reference;

class Kernels : public test::BackendTest {};
INSTANTIATE_TEST_SUITE_P(Each, Kernels, testing::ValuesIn(test::list_backends()), test::get_backend_name);

const std::vector<int64_t> kDimensions{1, 3, 16, 47, 100, 129, 300};

at::Tensor compute_reference_messages(const Graph& graph, const at::Tensor& x, const at::Tensor& weights) {
  return x.index_select(0, graph.edges().first) * (weights.dim() == 1 ? weights.unsqueeze(1) : weights);
}

at::Tensor compute_reference_sum(const Graph& graph, const at::Tensor& x,
                                 const AggregationWeights& aggregation_weights) {
  const at::Tensor messages = compute_reference_messages(
      graph, x * aggregation_weights.source_scale.unsqueeze(1), aggregation_weights.edges);
  const at::Tensor sum =
      at::zeros({graph.num_dst(), x.size(1)}).index_add(0, graph.edges().second, messages) *
      aggregation_weights.destination_scale.unsqueeze(1);
  const at::Tensor self = x.slice(0, 0, graph.num_dst());
  if (aggregation_weights.self_term == SelfTerm::concatenated) return at::cat({self, sum}, 1);
  return aggregation_weights.self_term == SelfTerm::added
             ? sum + self * aggregation_weights.self_scale.unsqueeze(1)
             : sum;
}

TEST_P(Kernels, SumMatchesReference) {
  const Graph graph = test::make_random_edges(Graph::Kind::block, 300, 200, 1500);
  for (const int64_t dimension : kDimensions) {
    for (const SelfTerm self : {SelfTerm::ignored, SelfTerm::added, SelfTerm::concatenated}) {
      for (const at::Tensor& weights : {make_leaf({1500}), make_leaf({1500, dimension})}) {
        const at::Tensor x = make_leaf({300, dimension});
        const AggregationWeights aggregation_weights{
            weights, at::rand({300}), at::rand({200}), self,
            self == SelfTerm::added ? at::rand({200}) : at::Tensor()};
        EXPECT_TRUE(matches_reference(
            [&] { return aggregate(to_device(graph), to_device(x), to_device(aggregation_weights)); },
            [&] { return compute_reference_sum(graph, x, aggregation_weights); }, {x, weights}))
            << dimension;
      }
    }
  }
}

TEST_P(Kernels, MinMaxMatchesReference) {
  // No parallel edges: LibTorch would split the gradient between equal messages.
  const at::Tensor pairs = at::randperm(60 * 40, at::kLong).slice(0, 0, 900);
  const Graph graph = Graph::bipartite(pairs.remainder(60), pairs.div(60, "floor"), 60, 45);
  for (const int64_t dimension : kDimensions) {
    for (const bool is_max : {true, false}) {
      const at::Tensor x = make_leaf({60, dimension});
      const at::Tensor weights = is_max ? make_leaf({900}) : make_leaf({900, dimension});
      const auto reference = [&] {
        return at::zeros({45, dimension})
            .index_reduce(0, graph.edges().second, compute_reference_messages(graph, x, weights),
                          is_max ? "amax" : "amin", false);
      };
      EXPECT_TRUE(matches_reference(
          [&] { return aggregate_min_max(to_device(graph), to_device(x), to_device(weights), is_max); },
          reference, {x, weights}))
          << dimension;
    }
  }
}

TEST_P(Kernels, MaxSelectsFirstOfTiesAndPropagatesNan) {
  const Graph graph = Graph::bipartite(at::arange(7), test::make_ids({0, 0, 0, 1, 1, 2, 2}), 7, 3);
  for (const int64_t dimension : {1, 20}) {
    const at::Tensor x =
        test::make_column({-3, -2, -2, -0.0F, 0, NAN, INFINITY}).repeat({1, dimension}).requires_grad_();
    const at::Tensor maximum = aggregate_min_max(to_device(graph), to_device(x), {}, true).cpu();
    EXPECT_TRUE(maximum.nan_to_num(9).equal(test::make_column({-2, 0, 9}).repeat({1, dimension})));
    maximum.backward(at::ones_like(maximum));
    EXPECT_TRUE(x.grad().equal(test::make_column({0, 1, 0, 1, 0, 1, 0}).repeat({1, dimension})));
  }
}

TEST_P(Kernels, ReduceHighDegreeRows) {
  // Degrees near multiples of the GPU's chunk size, 128, in rows that start at unaligned entries.
  const at::Tensor degrees = at::tensor({128, 0, 127, 129, 0, 0, 1000, 3, 256, 255, 128});
  const at::Tensor dst = at::repeat_interleave(degrees).to(at::kLong);
  const Graph graph =
      Graph::bipartite(at::randperm(dst.numel(), at::kLong), dst, dst.numel(), degrees.numel());
  const at::Tensor x = make_leaf({graph.num_src(), 130});
  const at::Tensor weights = make_leaf({graph.num_edges()});
  const AggregationWeights aggregation_weights{weights, at::rand({graph.num_src()}),
                                               at::rand({graph.num_dst()})};
  EXPECT_TRUE(matches_reference(
      [&] { return aggregate(to_device(graph), to_device(x), to_device(aggregation_weights)); },
      [&] { return compute_reference_sum(graph, x, aggregation_weights); }, {x, weights}));
  const auto reference_max = [&] {
    return at::zeros({graph.num_dst(), 130})
        .index_reduce(0, dst, compute_reference_messages(graph, x, weights), "amax", false);
  };
  EXPECT_TRUE(matches_reference(
      [&] { return aggregate_min_max(to_device(graph), to_device(x), to_device(weights), true); },
      reference_max, {x, weights}));
}

TEST_P(Kernels, ReadFloat32AndFloat16Views) {
  const Graph graph = test::make_random_edges(Graph::Kind::block, 300, 200, 1500);
  for (const int64_t dimension : kDimensions) {
    for (const at::ScalarType type : {at::kFloat, at::kHalf}) {
      const Rows view = Rows::view(at::randn({70, dimension}).to(type), at::randn({30, dimension}).to(type),
                                   at::randint(100, {300}, at::kInt));
      EXPECT_TRUE(
          is_close(aggregate(to_device(graph), to_device(view), {.self_term = SelfTerm::concatenated}),
                   aggregate(graph, view.tensor(), {.self_term = SelfTerm::concatenated})));
      EXPECT_TRUE(is_close(aggregate_min_max(to_device(graph), to_device(view), {}, true),
                           aggregate_min_max(graph, view.tensor(), {}, true)));
      EXPECT_TRUE(is_close(to_device(view).tensor(), view.tensor(), 0));
    }
  }
}

TEST_P(Kernels, AccumulateFloat16InFloat32) {
  constexpr int64_t kDegree = 100'000;
  const Graph star = Graph::bipartite(at::arange(kDegree), at::zeros({kDegree}, at::kLong), kDegree, 1);
  const Rows ones = Rows::view(at::ones({1, 5}, at::kHalf), {}, at::zeros({kDegree}, at::kInt));
  EXPECT_TRUE(aggregate(to_device(star), to_device(ones)).cpu().equal(at::full({1, 5}, kDegree, at::kFloat)));
}

at::Tensor compute_reference_mask(const DropoutMask& dropout, const at::Tensor& input_indices,
                                  int64_t dimension) {
  at::Tensor mask = at::empty({input_indices.numel(), dimension});
  float* out = mask.data_ptr<float>();
  for (const int64_t input_index : test::to_vector(input_indices)) {
    for (int64_t column = 0; column < dimension; ++column)
      *out++ = dropout.is_kept(input_index, column) ? dropout.scale : 0;
  }
  return mask;
}

TEST_P(Kernels, LinearWithEachEpilogue) {
  const std::vector<std::array<int64_t, 3>> shapes{{0, 5, 3},         {1, 1, 1},      {77, 3, 1},
                                                   {300, 200, 256},   {131, 50, 47},  {259, 811, 70},
                                                   {1700, 1100, 400}, {140, 21, 4100}};
  for (const auto [row_count, in_features, out_features] : shapes) {
    for (const int epilogue_flags : {0, 1, 2, 3}) {
      const at::Tensor x = make_leaf({row_count, in_features});
      const at::Tensor weight = make_leaf({out_features, in_features});
      const DropoutMask half_dropout{RandomKey(7), 1U << 31, 2};
      const Epilogue epilogue{make_leaf({out_features}), (epilogue_flags & 1) != 0,
                              (epilogue_flags & 2) != 0 ? half_dropout : DropoutMask(),
                              at::randint(1000, {row_count}, at::kInt)};
      const at::Tensor mask = compute_reference_mask(epilogue.dropout, epilogue.input_indices, out_features);
      const auto reference = [&] {
        const at::Tensor linear_output = at::linear(x, weight, epilogue.bias);
        return (epilogue.relu ? linear_output.relu() : linear_output) * mask;
      };
      const std::vector inputs{x, weight, epilogue.bias};
      EXPECT_TRUE(matches_reference(
          [&] { return fused_linear(to_device(x), to_device(weight), to_device(epilogue)); }, reference,
          inputs))
          << row_count << " " << epilogue_flags;
      EXPECT_TRUE(matches_reference(
          [&] {
            return apply_epilogue(fused_linear(to_device(x), to_device(weight).t().contiguous().t()),
                                  to_device(epilogue));
          },
          reference, inputs))
          << row_count << " " << epilogue_flags;
    }
  }
}

TEST_P(Kernels, CrossEntropyInPlace) {
  const at::Tensor logits = make_leaf({30, 9});
  const at::Tensor labels = at::randint(9, {30}, at::kLong);
  for (const at::Tensor& weights : {at::Tensor(), at::rand({9})}) {
    EXPECT_TRUE(matches_reference(
        [&] { return sum_cross_entropy(to_device(logits), to_device(labels), to_device(weights)); },
        [&] { return at::cross_entropy_loss(logits, labels, weights, at::Reduction::Sum); }, {logits}));
  }
}

TEST_P(Kernels, LinearOfSparseRows) {
  const at::Tensor x = at::randn({90, 400}) * at::rand({90, 400}).lt(0.03);
  const at::Tensor weight = make_leaf({19, 400});
  EXPECT_TRUE(
      matches_reference([&] { return fused_linear(to_device(Rows(x.to_sparse())), to_device(weight), {}); },
                        [&] { return at::linear(x, weight); }, {weight}));
}

TEST_P(Kernels, Bf16RoundsGpuOperandsButNotAccumulators) {
  // In bfloat16 the operands round to integers, and their dot product, 4097, is not representable.
  const at::Tensor x = at::full({64, 4096}, 1 + 0x1p-13);
  at::Tensor weight = at::ones({64, 4096});
  weight.select(1, 0).fill_(2);
  set_precision(Precision::bf16);
  const double expected = device_.is_cpu() ? 4097.5 : 4097;
  EXPECT_TRUE(is_close(fused_linear(to_device(x), to_device(weight)), at::full({64, 64}, expected),
                       device_.is_cpu() ? 1e-4 : 0));
}

TEST_P(Kernels, RejectMixedDevices) {
  if (device_.is_cpu()) GTEST_SKIP() << "needs two devices";
  const Graph graph = test::make_random_edges(Graph::Kind::homogeneous, 5, 5, 9);
  EXPECT_THAT([&] { aggregate(graph, to_device(at::ones({5, 2}))); },
              test::fails_with("on cpu", device_.str()));
  EXPECT_THAT([&] { aggregate(to_device(graph), at::ones({5, 2})); },
              test::fails_with("on cpu", device_.str()));
}

TEST_P(Kernels, ReluPropagatesNan) {
  EXPECT_TRUE(apply_epilogue(to_device(at::full({1, 1}, NAN)), {.relu = true}).isnan().item<bool>());
}

TEST_P(Kernels, LstmMatchesReference) {
  const Graph graph = test::make_random_edges(Graph::Kind::bipartite, 40, 100, 250);
  const auto [src, dst] = graph.edges();
  for (const int64_t dimension : {1, 7, 33}) {
    const at::Tensor x = make_leaf({40, 4 * dimension});
    const at::Tensor weights = make_leaf({250});
    const LstmWeights lstm{at::randn({4 * dimension, dimension}).mul(0.2).requires_grad_(),
                           make_leaf({4 * dimension})};
    const auto reference = [&] {
      std::vector<at::Tensor> hidden(100, at::zeros({dimension}));
      std::vector<at::Tensor> cell = hidden;
      const std::vector<at::Tensor> messages = compute_reference_messages(graph, x, weights).unbind();
      for (int64_t edge = 0; const int64_t v : test::to_vector(dst)) {
        const auto gate = (messages[edge++] + lstm.hidden.mv(hidden[v]) + lstm.bias).chunk(4);
        cell[v] = gate[1].sigmoid() * cell[v] + gate[0].sigmoid() * gate[2].tanh();
        hidden[v] = gate[3].sigmoid() * cell[v].tanh();
      }
      return at::stack(hidden);
    };
    EXPECT_TRUE(matches_reference(
        [&] {
          return aggregate_lstm(to_device(graph), to_device(x), to_device(weights),
                                {to_device(lstm.hidden), to_device(lstm.bias)});
        },
        reference, {x, weights, lstm.hidden, lstm.bias}))
        << dimension;
  }
}

TEST(Dropout, KeepsExpectedFractionWithUncorrelatedColumns) {
  const DropoutMask dropout{RandomKey(3), static_cast<uint32_t>(0.3 * 0x1p32), 1};
  const at::Tensor mask = compute_reference_mask(dropout, at::arange(20000), 64);
  EXPECT_LT((mask.mean(0) - 0.7).abs().max().item<double>(), 0.015);
  EXPECT_LT((mask.t().corrcoef() - at::eye(64)).abs().max().item<double>(), 0.035);
}

TEST(Dropout, SamplesNewMaskPerCallAndNoneInEvaluation) {
  const Graph graph = test::make_random_edges(Graph::Kind::homogeneous, 50, 50, 10);
  const at::Tensor x = at::ones({50, 20});
  EXPECT_FALSE(dropout(graph, x, 0.5, true).equal(dropout(graph, x, 0.5, true)));
  EXPECT_TRUE(dropout(graph, x, 0.5, false).equal(x));
  at::manual_seed(5);
  const at::Tensor dense = dropout(graph, x, 0.5, true);
  at::manual_seed(5);
  EXPECT_TRUE(dropout(graph, Rows(x.to_sparse()), 0.5, true).tensor().equal(dense));
}

}  // namespace
}  // namespace shardsage
