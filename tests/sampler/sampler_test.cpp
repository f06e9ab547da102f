#include <hwy/targets.h>
#include <shardsage/nn/linear.h>
#include <shardsage/sampler/loader.h>
#include <shardsage/sampler/neighbor/sample_indices.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>

#include <set>

#include "support/devices.h"
#include "support/shared_graph.h"
#include "support/tensors.h"

namespace shardsage {
namespace {

using test::get_world;
using test::SharedGraph;
using test::to_vector;

// A store with its local partition, features and loader, for the ranks of `group`.
struct LoaderFixture {
  LoaderFixture(const Group& group, const Path& path, const LoaderOptions& options,
                ShareOptions share_options = {})
      : store(group, path),
        share(store, {share_options.weights, share_options.self_loops, options.sampler.labor}),
        features(load_features(store)),
        loader(group, share, features, labelled_nodes(share), options) {}

  SharedStore store;
  Share share;
  ShardedTable features;
  Loader loader;
};

// Maps the input index of each destination node of `block` to the input indices of its sampled neighbors.
std::map<int64_t, std::vector<int64_t>> get_sampled_neighbors(const Graph& block) {
  std::map<int64_t, std::vector<int64_t>> neighbors;
  const std::vector<int64_t> input_indices = to_vector(block.src_ids());
  for (int64_t v = 0; v < block.num_dst(); ++v) neighbors[input_indices[v]];
  const std::vector<int64_t> src = to_vector(block.edges().first);
  for (size_t edge = 0; const int64_t v : to_vector(block.edges().second))
    neighbors[input_indices[v]].push_back(input_indices[src[edge++]]);
  return neighbors;
}

// Whether each row of `local` equals the row of `global` with the same input index.
bool are_rows_equal(const at::Tensor& local, const at::Tensor& local_input_indices, const at::Tensor& global,
                    const at::Tensor& global_input_indices) {
  const auto [sorted, order] = global_input_indices.sort();
  return local.cpu().equal(
      global.index_select(0, order.index_select(0, at::searchsorted(sorted, local_input_indices.cpu()))));
}

at::Tensor compute_dropout_mask(const Graph& block) {
  return dropout(block, at::ones({block.num_dst(), 40}, block.device()), 0.5, true).cpu();
}

void expect_local_batch_of(const Batch& local, const Batch& global) {
  EXPECT_EQ(local.examples.global_count, global.examples.global_count);
  const at::Tensor counts = get_world().all_gather(to_tensor(std::vector{local.examples.seeds.numel()}));
  EXPECT_EQ(counts.sum().item<int64_t>(), global.examples.global_count);
  EXPECT_LE((counts.max() - counts.min()).item<int64_t>(), 1);
  const at::Tensor occurrences =
      at::zeros({global.examples.global_count}, at::kLong).index_fill_(0, local.examples.indices, 1);
  get_world().all_reduce(occurrences);
  EXPECT_TRUE(occurrences.eq(1).all().item<bool>());
  EXPECT_TRUE(local.blocks.back().dst_ids().cpu().equal(
      global.blocks.back().dst_ids().index_select(0, local.examples.indices)));
  EXPECT_TRUE(
      local.examples.targets.cpu().equal(global.examples.targets.index_select(0, local.examples.indices)));
  for (size_t layer = 0; layer < local.blocks.size(); ++layer) {
    const Graph& block = local.blocks[layer];
    const Graph& reference = global.blocks[layer];
    const auto expected = get_sampled_neighbors(reference);
    for (const auto& [input_index, neighbors] : get_sampled_neighbors(block))
      EXPECT_EQ(neighbors, expected.at(input_index));
    EXPECT_TRUE(are_rows_equal(compute_dropout_mask(block), block.dst_ids(), compute_dropout_mask(reference),
                               reference.dst_ids()));
  }
  EXPECT_TRUE(are_rows_equal(local.features.tensor(), local.blocks[0].src_ids(), global.features.tensor(),
                             global.blocks[0].src_ids()));
}

struct LoaderVariant {
  const char* name;
  bool labor = false;
  EdgeWeights weights = EdgeWeights::none;
  bool sparse = false;
  bool float16_features = false;
  int prefetch = 0;
  int64_t cache_size = 0;
  std::vector<int64_t> fanout{3, 2, kAllNeighbors};
  int64_t batch_size = 25;
};

struct DeviceConfig {
  std::string device;
  bool graph_on_device = false;
};

class RankInvariance : public testing::TestWithParam<std::tuple<LoaderVariant, DeviceConfig>> {};
INSTANTIATE_TEST_SUITE_P(
    Loader, RankInvariance,
    testing::Combine(
        testing::Values(
            LoaderVariant{"plain"}, LoaderVariant{"labor", true},
            LoaderVariant{.name = "weighted", .weights = EdgeWeights::sampling},
            LoaderVariant{
                .name = "prefetched_cached", .float16_features = true, .prefetch = 3, .cache_size = 30},
            LoaderVariant{.name = "sparse_cached", .sparse = true, .cache_size = 30},
            LoaderVariant{.name = "tiny_batches", .batch_size = 2},
            LoaderVariant{
                .name = "whole_graph", .fanout = {kAllNeighbors, kAllNeighbors}, .batch_size = 1000}),
        testing::Values(DeviceConfig{"cpu"}, DeviceConfig{"simulated"}, DeviceConfig{"simulated", true},
                        DeviceConfig{"cuda"}, DeviceConfig{"cuda", true})),
    [](const auto& test) {
      const DeviceConfig& device_config = std::get<DeviceConfig>(test.param);
      return fmt::format("{}_{}{}", std::get<LoaderVariant>(test.param).name, device_config.device,
                         device_config.graph_on_device ? "_resident" : "");
    });

TEST_P(RankInvariance, BlocksMasksAndFeaturesMatchSingleRankSinglePart) {
  const auto& [variant, device_config] = GetParam();
  SKIP_WITHOUT(device_config.device);
  const Group group = test::attach_device(get_world(), device_config.device);
  const test::GraphSpec spec =
      test::make_random_graph({.feature_dimension = 40, .weighted = true, .sparse = variant.sparse});
  const SharedGraph four_parts(spec, {.parts = 4, .float16_features = variant.float16_features});
  const SharedGraph one_part(spec, {.parts = 1, .float16_features = variant.float16_features});
  LoaderOptions options{{variant.fanout, variant.labor}, variant.batch_size, /*seed=*/9};
  LoaderFixture single_rank(Group(), one_part.path(), options, {variant.weights});
  options.prefetch = variant.prefetch;
  LoaderFixture distributed(group, four_parts.path(), options, {variant.weights});
  if (variant.cache_size > 0)
    distributed.features.cache_remote_rows(get_world(),
                                           distributed.loader.find_hot_nodes(variant.cache_size));
  if (device_config.graph_on_device) {
    distributed.share.copy_to_device(group.device());
    distributed.features.move_to(group.device());
  } else if (device_config.device != "cpu" && !variant.sparse) {
    distributed.features.cache_on_device(make_range(3, 20), group.device());
  }
  int64_t hits = 0;
  for (int step = 0; step < 12; ++step) {
    const Batch batch = distributed.loader.next();
    EXPECT_EQ(batch.features.device(), group.device());
    expect_local_batch_of(batch, single_rank.loader.next());
    hits += batch.cost.cache.hits;
  }
  EXPECT_EQ(hits > 0, variant.cache_size > 0 && get_world().size() > 1);
}

TEST(Loader, BatchIsIndependentOfThreadCount) {
  const SharedGraph graph(test::make_random_graph({.node_count = 30000, .edge_count = 150000}));
  const int thread_count = get_thread_count();
  std::vector<Batch> batches;
  for (const int count : {1, 2}) {
    set_thread_count(count);
    batches.push_back(LoaderFixture(get_world(), graph.path(), {{{10, 10}}, 8000}).loader.next());
  }
  set_thread_count(thread_count);
  EXPECT_TRUE(batches[0].blocks[0].src_ids().equal(batches[1].blocks[0].src_ids()));
  EXPECT_TRUE(batches[0].blocks[0].edges().first.equal(batches[1].blocks[0].edges().first));
}

// Loops over seeds instead of using RapidCheck, whose shrinking would desynchronize the ranks.
TEST(Blocks, InvariantsHoldOnRandomGraphs) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const RandomKey key(seed);
    const test::GraphSpec spec = test::make_random_graph(
        {.node_count = static_cast<int64_t>(20 + key.derive(0).uniform_int(80)),
         .edge_count = static_cast<int64_t>(seed == 0 ? 0 : key.derive(1).uniform_int(600)),
         .directed = seed % 2 == 0,
         .seed = seed});
    std::map<int64_t, std::set<int64_t>> in_neighbors;
    for (const auto& [u, v] : spec.edges) {
      in_neighbors[v].insert(u);
      if (!spec.directed) in_neighbors[u].insert(v);
    }
    const std::vector<int64_t> fanout{static_cast<int64_t>(1 + key.derive(2).uniform_int(6)),
                                      static_cast<int64_t>(1 + key.derive(3).uniform_int(6))};
    const SharedGraph graph(spec, {.parts = static_cast<int>(1 + seed % 5)});
    const Batch batch =
        LoaderFixture(get_world(), graph.path(), {{fanout, seed % 3 == 0}, 16, seed}).loader.next();
    EXPECT_TRUE(batch.blocks[0].dst_ids().equal(batch.blocks[1].src_ids()));
    for (size_t layer = 0; layer < 2; ++layer) {
      const Graph& block = batch.blocks[layer];
      const std::vector<int64_t> sources = to_vector(block.src_ids());
      EXPECT_EQ(std::set(sources.begin(), sources.end()).size(), sources.size());
      EXPECT_TRUE(block.out_degrees().slice(0, block.num_dst()).gt(0).all().item<bool>());
      for (const auto& [input_index, sampled] : get_sampled_neighbors(block)) {
        EXPECT_EQ(std::ssize(sampled), std::min(fanout[1 - layer], std::ssize(in_neighbors[input_index])));
        EXPECT_TRUE(std::ranges::adjacent_find(sampled, std::greater_equal()) == sampled.end());
        EXPECT_TRUE(std::ranges::includes(in_neighbors[input_index], sampled));
      }
    }
    const at::Tensor features = at::tensor(spec.features).view({spec.node_count, spec.feature_dimension});
    EXPECT_TRUE(batch.features.tensor().equal(features.index_select(0, batch.blocks[0].src_ids())));
  }
}

test::GraphSpec make_regular_graph(int64_t node_count, int64_t train_count) {
  test::GraphSpec spec{.node_count = node_count,
                       .feature_dimension = 1,
                       .features = std::vector<float>(node_count, 1),
                       .classes = std::vector<int32_t>(node_count)};
  for (InputIndex v = 0; v < node_count; ++v) {
    for (int step = 1; step <= 5; ++step) spec.edges.emplace_back(v, (v + step) % node_count);
    spec.splits.push_back(v < train_count ? Split::train : Split::none);
  }
  return spec;
}

TEST(Blocks, FirstFanoutAppliesToSeeds) {
  const SharedGraph graph(make_regular_graph(200, 200));
  const Batch batch = LoaderFixture(get_world(), graph.path(), {{{2, 5}}, 16}).loader.next();
  EXPECT_THAT(to_vector(batch.blocks[1].in_degrees()), testing::Each(2));
  EXPECT_THAT(to_vector(batch.blocks[0].in_degrees()), testing::Each(5));
}

TEST(Blocks, DuplicateSeedsGetIdenticalNeighbors) {
  const SharedGraph graph(make_regular_graph(200, 200));
  const Share share(SharedStore(get_world(), graph.path()));
  const Sample sample =
      sample_blocks(get_world(), share, test::make_ids({7, 150, 7}).to(at::kInt), RandomKey(1), {{3}});
  const at::Tensor sampled = sample.blocks[0].edges().first.view({3, 3});
  EXPECT_THAT(to_vector(sample.inputs.slice(0, 0, 3)), testing::ElementsAre(7, 150, 7));
  EXPECT_TRUE(sampled[0].equal(sampled[2]));
}

TEST(Schedule, VisitsEachNodeOncePerEpochAndBalancesSkewedOwnership) {
  const SharedGraph graph(make_regular_graph(8000, 1025), {.parts = 1});
  LoaderFixture fixture(get_world(), graph.path(), {{{1}}, 1024});
  ASSERT_EQ(fixture.loader.steps_per_epoch(), 2);
  const Batch first = fixture.loader.next();
  EXPECT_NEAR(first.examples.seeds.numel(), 1024.0 / get_world().size(), 1);
  const at::Tensor counts =
      at::cat({first.blocks[0].dst_ids(), fixture.loader.next().blocks[0].dst_ids()}).bincount({}, 1025);
  get_world().all_reduce(counts);
  EXPECT_THAT(to_vector(counts), testing::AllOf(testing::SizeIs(1025), testing::Each(1)));
  EXPECT_FALSE(fixture.loader.next().blocks[0].dst_ids().equal(first.blocks[0].dst_ids()));
}

TEST(Share, RemovesZeroWeightEdgesAndRejectsNegativeWeights) {
  test::GraphSpec spec{.node_count = 3, .edges = {{1, 0}, {2, 0}}, .weights = {0, 2}, .directed = true};
  const SharedGraph graph(spec, {.parts = 1});
  const Share share(SharedStore(Group(), graph.path()), {EdgeWeights::sampling});
  EXPECT_THAT(to_vector(gather_rows(share.input_indices, share.adjacency.indices)), testing::ElementsAre(2));
  spec.weights[0] = -1.5;
  const SharedGraph negative(spec, {.parts = 1});
  EXPECT_THAT([&] { Share(SharedStore(Group(), negative.path()), {EdgeWeights::sampling}); },
              test::fails_with("negative", "-1.5"));
}

TEST(SharedStore, SendsLocalPartitionToRanksWithoutStore) {
  const SharedGraph graph(test::make_random_graph());
  const SharedStore direct(get_world(), graph.path());
  const SharedStore forwarded(
      get_world(), get_world().rank() == get_world().size() - 1 ? graph.path() : graph.path() / "nowhere");
  EXPECT_TRUE(Share(forwarded).adjacency.indices.equal(Share(direct).adjacency.indices));
  EXPECT_TRUE(
      load_features(forwarded).local_rows().values[0].equal(load_features(direct).local_rows().values[0]));
}

TEST(SharedStore, RejectsRanksWithDifferentStores) {
  if (get_world().size() == 1) GTEST_SKIP() << "needs two ranks";
  const SharedGraph graph(test::make_random_graph());
  const SharedGraph other(test::make_random_graph({.seed = 1}));
  EXPECT_THAT([&] { SharedStore(get_world(), get_world().rank() == 1 ? other.path() : graph.path()); },
              test::fails_with("rank 1", "another store"));
}

constexpr int kTrialCount = 60000;

void expect_uniform_pair_frequencies(const std::function<void(RandomKey, std::span<int32_t>)>& sample) {
  std::map<std::pair<int, int>, int> pair_counts;
  std::vector<int> index_counts(10);
  for (int trial = 0; trial < kTrialCount; ++trial) {
    std::array<int32_t, 3> sampled_indices{};
    sample(RandomKey(0).derive(trial), sampled_indices);
    ASSERT_TRUE(sampled_indices[0] < sampled_indices[1] && sampled_indices[1] < sampled_indices[2]);
    for (const int index : sampled_indices) ++index_counts.at(index);
    for (const auto [i, j] : {std::pair{0, 1}, {0, 2}, {1, 2}})
      ++pair_counts[{sampled_indices[i], sampled_indices[j]}];
  }
  for (const int count : index_counts) EXPECT_NEAR(1.0 * count / kTrialCount, 0.3, 0.008);
  EXPECT_EQ(pair_counts.size(), 45);
  for (const auto& [pair, count] : pair_counts) EXPECT_NEAR(1.0 * count / kTrialCount, 1.0 / 15, 0.004);
}

TEST(SampleIndices, UniformAndLaborHaveUniformPairFrequencies) {
  expect_uniform_pair_frequencies([](RandomKey key, std::span<int32_t> sampled_indices) {
    sample_uniform(key, 10, sampled_indices.data(), 3);
  });
  const std::array<InputIndex, 10> input_indices{3, 4, 5, 9, 100, 101, 640, 1024, 2048, 99999};
  expect_uniform_pair_frequencies([&](RandomKey key, std::span<int32_t> sampled_indices) {
    sample_smallest_keys({key, 10, input_indices.data()}, sampled_indices);
  });
}

TEST(SampleIndices, SimdLaborMatchesScalarOnEveryTarget) {
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    for (uint64_t seed = 0; seed < 300; ++seed) {
      const RandomKey key(seed);
      std::vector<InputIndex> input_indices(2 + key.derive(0).uniform_int(400));
      std::iota(input_indices.begin(), input_indices.end(), key.derive(1).uniform_int(1 << 30));
      std::vector<int32_t> simd_indices(
          1 + key.derive(2).uniform_int(std::min<size_t>(40, input_indices.size() - 1)));
      std::vector<int32_t> scalar_indices = simd_indices;
      sample_labor({key, static_cast<int32_t>(input_indices.size()), input_indices.data()}, simd_indices);
      sample_smallest_keys({key, static_cast<int32_t>(input_indices.size()), input_indices.data()},
                           scalar_indices);
      ASSERT_EQ(simd_indices, scalar_indices);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(SampleIndices, GpuCodePathMatchesHost) {
  for (uint64_t seed = 0; seed < 600; ++seed) {
    const RandomKey key(seed);
    std::vector<InputIndex> input_indices(1 + key.derive(0).uniform_int(500));
    std::iota(input_indices.begin(), input_indices.end(), key.derive(1).uniform_int(1 << 30));
    std::vector<float> weights(input_indices.size());
    for (size_t i = 0; i < input_indices.size(); ++i)
      weights[i] = std::pow(key.derive(input_indices[i]).uniform_real(), 4);
    const RandomKeys random_keys{key, static_cast<int32_t>(input_indices.size()),
                                 seed % 2 == 0 ? input_indices.data() : nullptr,
                                 seed % 3 == 0 ? weights.data() : nullptr};
    const auto fanout = static_cast<int32_t>(1 + key.derive(2).uniform_int(seed % 5 == 0 ? 300 : 20));
    std::vector<int32_t> on_host(fanout);
    std::vector<int32_t> on_gpu(fanout);
    sample_indices<false>(random_keys, on_host.data(), fanout);
    sample_indices<true>(random_keys, on_gpu.data(), fanout);
    ASSERT_EQ(on_gpu, on_host) << seed;
  }
}

TEST(SampleIndices, WeightedMatchesSequentialSampling) {
  const std::array weights{0.7F, 0.2F, 0.1F};
  std::array<double, 3> frequencies{};
  for (int trial = 0; trial < kTrialCount; ++trial) {
    std::array<int32_t, 2> sampled_indices{};
    sample_smallest_keys({.key = RandomKey(0).derive(trial), .degree = 3, .weights = weights.data()},
                         sampled_indices);
    for (const int index : sampled_indices) frequencies.at(index) += 1.0 / kTrialCount;
  }
  EXPECT_THAT(frequencies, testing::Pointwise(testing::DoubleNear(0.006), {0.953, 0.689, 0.358}));
}

}  // namespace
}  // namespace shardsage
