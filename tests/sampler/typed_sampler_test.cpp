// Sampling on graphs with types, times and edge columns, compared with a plain scan of the input's edge list.
#include <shardsage/graph/block_fields.h>
#include <shardsage/sampler/batching/evaluation.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/features/normalize.h>
#include <shardsage/sampler/loader.h>
#include <shardsage/tensor/primitives.h>

#include <set>

#include "simulated/device.h"
#include "support/devices.h"
#include "support/shared_graph.h"
#include "support/tensors.h"

namespace shardsage {
namespace {

using test::get_world;
using test::kDay;
using test::SharedGraph;
using test::to_vector;

constexpr BlockRequirements kAllFields{.degrees = false, .relation_degrees = true};

struct LoadedStore {
  LoadedStore(const Group& group, const SharedGraph& graph)
      : store(group, graph.path()), share(store, {.edge_examples = true}), features(load_features(store)) {}

  std::vector<int64_t> find_input_indices(const at::Tensor& ids) const {
    return to_vector(fetch_values(store.group(), share, share.input_indices, ids.cpu()));
  }

  SharedStore store;
  Share share;
  ShardedTable features;
};

struct ReferenceEdge {
  Time time;
  // The sort key among edges of equal time.
  int64_t order;
  int64_t source;
  int64_t edge_index;

  auto operator<=>(const ReferenceEdge&) const = default;
};

// The sorted in-edges of each (destination, relation).
using ReferenceEdges = std::map<std::pair<int64_t, int64_t>, std::vector<ReferenceEdge>>;

ReferenceEdges list_reference_edges(const Dataset& dataset, const Manifest& manifest) {
  ReferenceEdges edges;
  const test::EdgePairs pairs = test::read_edge_pairs(dataset.edges);
  for (int64_t index = 0; index < std::ssize(pairs); ++index) {
    const int edge_type = dataset.edge_type_indices.empty() ? 0 : dataset.edge_type_indices[index];
    const bool is_event = manifest.edge_types[edge_type].is_event;
    const auto add_edge = [&](int64_t source, int64_t destination, int64_t relation) {
      std::vector<ReferenceEdge>& row = edges[{destination, relation}];
      if (!is_event && std::ranges::count(row, source, &ReferenceEdge::source) > 0) return;
      const Time time = std::max(dataset.edge_times.empty() ? kNoTime : dataset.edge_times[index],
                                 dataset.node_times.empty() ? kNoTime : dataset.node_times[source]);
      row.push_back({time, is_event ? index : source, source, index});
    };
    const auto forward = std::ranges::find(manifest.relations, edge_type, &Relation::edge_type);
    const auto [source, destination] = pairs[index];
    add_edge(source, destination, forward - manifest.relations.begin());
    if (!dataset.directed && source != destination) add_edge(destination, source, forward->reverse_relation);
  }
  for (auto& [key, row] : edges) std::ranges::sort(row);
  return edges;
}

// The dense features of the nodes `input_indices`, padded with zeros to the largest dimension.
at::Tensor gather_reference_features(const Dataset& dataset, const Manifest& manifest,
                                     const std::vector<int64_t>& input_indices) {
  const int64_t dimension =
      std::ranges::max(manifest.node_types, {}, &NodeTypeInfo::feature_count).feature_count;
  const at::Tensor table = at::zeros({dataset.node_count, dimension});
  for (int64_t type = 0; const NodeTypeInfo& info : manifest.node_types) {
    const Features& features = dataset.get_features(type++);
    if (features.dimension == 0) continue;
    table.narrow(0, info.first_input_index, info.node_count)
        .narrow(1, 0, features.dimension)
        .copy_(to_tensor(test::read_feature_rows(features, info.node_count)).view({info.node_count, -1}));
  }
  return table.index_select(0, to_tensor(input_indices));
}

struct GraphVariant {
  const char* name;
  test::TypedGraphOptions graph;
  std::vector<int64_t> fanout{3, 2};
  bool most_recent = false;

  bool has_times() const { return graph.edge_times || graph.node_times; }
};

class TypedSampling : public testing::TestWithParam<std::tuple<GraphVariant, std::string>> {
 protected:
  static SamplerOptions make_options() {
    const GraphVariant& variant = std::get<GraphVariant>(GetParam());
    return {variant.fanout, false, kAllFields, variant.most_recent, /*edge_indices=*/true};
  }
};

INSTANTIATE_TEST_SUITE_P(
    Sampler, TypedSampling,
    testing::Combine(
        testing::Values(
            GraphVariant{"typed", {.edge_features = true}},
            GraphVariant{"typed_directed_all", {.directed = true}, {kAllNeighbors, 1}},
            GraphVariant{
                "temporal",
                {.edge_times = true, .edge_features = true, .node_times = true, .target_count = 200}},
            GraphVariant{"saturated", {.typed = false, .edge_features = true}, std::vector(4, kAllNeighbors)},
            GraphVariant{"temporal_recent", {.edge_times = true, .target_count = 200}, {3, 2}, true},
            GraphVariant{"untyped_temporal",
                         {.typed = false, .edge_times = true, .target_count = 200},
                         {2, kAllNeighbors}}),
        testing::Values("cpu", "simulated", "cuda")),
    [](const auto& test) {
      return fmt::format("{}_{}", std::get<GraphVariant>(test.param).name, std::get<std::string>(test.param));
    });

// Checks the edges of one block against `reference`. `nodes` and `times` describe its sources.
struct BlockChecker {
  const ReferenceEdges& reference;
  const Graph block;
  const std::vector<int64_t>& nodes;
  const std::vector<int64_t>& times;
  int64_t fanout;
  bool most_recent;

  std::vector<int64_t> read_edge_field(const char* name) const {
    return block.edata().contains(name) ? to_vector(block.edata()[name])
                                        : std::vector<int64_t>(block.num_edges());
  }

  void check_edges(int64_t relation_count) const {
    const std::vector<int64_t> indptr = to_vector(block.in_csr().indptr);
    const std::vector<int64_t> sources = to_vector(block.in_csr().indices);
    const std::vector<int64_t> relations = read_edge_field(fields::kRelation);
    const std::vector<int64_t> degrees = read_edge_field(fields::kRelationDegree);
    const std::vector<int64_t> edge_indices = read_edge_field(kEdgeIndexField);
    const std::vector<int64_t> ages = read_edge_field(fields::kEdgeAge);
    for (int64_t v = 0, entry = 0; v < block.num_dst(); ++v) {
      for (int64_t relation = 0; relation < relation_count; ++relation) {
        const auto row = reference.find({nodes[v], relation});
        std::vector<ReferenceEdge> visible;
        if (row != reference.end())
          std::ranges::copy_if(row->second, std::back_inserter(visible),
                               [&](const ReferenceEdge& edge) { return edge.time < times[v]; });
        const int64_t count =
            fanout == kAllNeighbors ? std::ssize(visible) : std::min(fanout, std::ssize(visible));
        const bool takes_latest = most_recent && count > 0 && visible.back().time != kNoTime;
        // The sampled edges must be a subsequence of the candidates.
        auto candidate = takes_latest ? visible.end() - count : visible.begin();
        for (int64_t i = 0; i < count; ++i, ++entry, ++candidate) {
          ASSERT_LT(entry, indptr[v + 1]);
          candidate =
              std::ranges::find(candidate, visible.end(), edge_indices[entry], &ReferenceEdge::edge_index);
          ASSERT_NE(candidate, visible.end());
          EXPECT_EQ(nodes[sources[entry]], candidate->source);
          EXPECT_EQ(times[sources[entry]], times[v]);
          EXPECT_EQ(relations[entry], relation);
          EXPECT_EQ(degrees[entry], std::ssize(visible));
          EXPECT_NEAR(ages[entry], candidate->time == kNoTime ? 0 : 1e-6 * (times[v] - candidate->time), 1);
        }
      }
      ASSERT_EQ(entry, indptr[v + 1]);
    }
  }
};

TEST_P(TypedSampling, BlocksMatchScanOfEdgeList) {
  const auto& [variant, device] = GetParam();
  SKIP_WITHOUT(device);
  const Group group = test::attach_device(get_world(), device);
  const Dataset dataset = test::make_typed_graph(variant.graph);
  const SharedGraph graph(dataset);
  LoadedStore loaded(group, graph);
  const Manifest& manifest = loaded.share.manifest;
  if (device != "cpu") loaded.share.copy_to_device(group.device());

  // The second rank has no seeds. Few distinct times make sources coincide, and equal those of some edges.
  const int64_t seed_count = group.rank() == 1 ? 0 : 24;
  const at::Tensor seeds =
      tabulate<NodeId>(seed_count, [&](int64_t i) { return (i * 37 + group.rank()) % dataset.node_count; });
  const at::Tensor seed_times =
      tabulate<Time>(seed_count, [](int64_t i) { return i % 4 == 0 ? kNoTime : (i % 4) * 25 * kDay; });
  const Sample sample = sample_blocks(group, loaded.share, seeds, RandomKey(3), make_options(), nullptr,
                                      variant.has_times() ? seed_times : at::Tensor());
  const std::vector<int64_t> nodes = loaded.find_input_indices(sample.inputs);
  const std::vector<int64_t> times =
      variant.has_times() ? to_vector(sample.input_times) : std::vector<int64_t>(nodes.size());
  std::set<std::pair<int64_t, int64_t>> unique_sources;
  for (size_t i = 0; i < nodes.size(); ++i) unique_sources.emplace(nodes[i], times[i]);
  EXPECT_EQ(unique_sources.size(), nodes.size());
  for (int64_t i = 0; variant.has_times() && i < seed_count; ++i)
    EXPECT_EQ(times[i], i % 4 == 0 ? manifest.max_time + 1 : (i % 4) * 25 * kDay);

  const ReferenceEdges reference = list_reference_edges(dataset, manifest);
  for (size_t hop = 0; hop < variant.fanout.size(); ++hop) {
    const Graph block = sample.blocks[variant.fanout.size() - 1 - hop].to(at::kCPU);
    BlockChecker{reference, block, nodes, times, variant.fanout[hop], variant.most_recent}.check_edges(
        std::ssize(manifest.relations));
    EXPECT_EQ(block.edata().contains(fields::kEdgeAge), variant.has_times());
    if (variant.graph.edge_features) {
      const at::Tensor features =
          to_tensor(test::read_feature_rows(dataset.edge_features, dataset.edges.count));
      EXPECT_TRUE(block.edata()[fields::kEdgeFeatures].equal(
          features.view({-1, 3}).index_select(0, block.edata()[kEdgeIndexField])));
    }
    if (!variant.graph.typed) continue;
    for (int64_t v = 0; const int64_t type : to_vector(block.srcdata()[fields::kNodeType]))
      EXPECT_EQ(type, manifest.find_input_index_type(nodes[v++]));
  }
}

// For each seed, sums that depend on the dropout ids and the edges of its sampled tree.
at::Tensor hash_sampled_trees(const std::vector<Graph>& blocks) {
  at::Tensor hashes = blocks[0].src_ids().cpu();
  for (const Graph& device_block : blocks) {
    const Graph block = device_block.to(at::kCPU);
    const auto [sources, destinations] = block.edges();
    at::Tensor messages = hashes.index_select(0, sources).mul(block.edata()[fields::kRelationDegree].add(7));
    if (block.edata().contains(fields::kEdgeAge))
      messages.add_(block.edata()[fields::kEdgeAge].to(at::kLong));
    hashes =
        hashes.narrow(0, 0, block.num_dst()).index_add(0, destinations, messages).remainder(1'000'000'007);
  }
  return hashes;
}

TEST_P(TypedSampling, BatchesMatchSingleRankSinglePart) {
  const auto& [variant, device] = GetParam();
  SKIP_WITHOUT(device);
  const Group group = test::attach_device(get_world(), device);
  const Dataset dataset = test::make_typed_graph(variant.graph);
  const SharedGraph four_parts(dataset);
  const SharedGraph one_part(dataset, {.parts = 1});
  LoadedStore distributed(group, four_parts);
  const LoadedStore single(Group(), one_part);
  LoaderOptions options{make_options(), /*batch_size=*/30, /*seed=*/5};
  Loader single_loader(Group(), single.share, single.features, labelled_nodes(single.share), options);
  options.prefetch = 2;
  Loader loader(group, distributed.share, distributed.features, labelled_nodes(distributed.share), options);
  distributed.features.cache_remote_rows(get_world(), loader.find_hot_nodes(30));
  if (device != "cpu" && variant.most_recent) {
    distributed.features.cache_on_device(make_range(3, 20), group.device());
  } else if (device != "cpu") {
    distributed.share.copy_to_device(group.device());
    distributed.features.move_to(group.device());
  }
  int64_t hits = 0;
  for (int step = 0; step < 5; ++step) {
    const Batch batch = loader.next();
    const Batch expected = single_loader.next();
    const at::Tensor& positions = batch.examples.indices;
    EXPECT_TRUE(hash_sampled_trees(batch.blocks)
                    .equal(hash_sampled_trees(expected.blocks).index_select(0, positions)));
    EXPECT_TRUE(batch.examples.targets.cpu().equal(expected.examples.targets.index_select(0, positions)));
    if (variant.has_times()) {
      EXPECT_TRUE(batch.examples.times.equal(expected.examples.times.index_select(0, positions)));
      EXPECT_LT(expected.examples.times.max().item<Time>(), test::kValidFrom);
    }
    EXPECT_EQ(batch.features.device(), group.device());
    EXPECT_TRUE(batch.features.tensor().cpu().equal(gather_reference_features(
        dataset, single.share.manifest, distributed.find_input_indices(batch.inputs))));
    hits += batch.cost.cache.hits;
  }
  EXPECT_EQ(hits > 0, group.size() > 1);
}

at::Tensor evaluate_trees(const LoadedStore& loaded, const at::Tensor& input_indices, const at::Tensor& times,
                          int64_t batch_size, bool most_recent = false) {
  const Group& group = loaded.store.group();
  return evaluate_seeds(
      group, loaded.share, loaded.features, InputIndexMap(group, loaded.share).find_ids(group, input_indices),
      times, {{{3, 2}, false, kAllFields, most_recent}, batch_size},
      [](const std::vector<Graph>& blocks, const Rows& /*features*/) { return hash_sampled_trees(blocks); });
}

TEST(Evaluation, OutputsAreIndependentOfBatchesAndRanks) {
  const Dataset dataset = test::make_typed_graph({.edge_times = true});
  const SharedGraph four_parts(dataset);
  const SharedGraph one_part(dataset, {.parts = 1});
  // Rank 1 has no seeds, and each pair (node, time) occurs twice on rank 0.
  const int64_t count = get_world().rank() == 1 ? 0 : 60 / (1 + get_world().rank());
  const at::Tensor nodes = tabulate<InputIndex>(count, [](int64_t i) { return i % 10 * 17; });
  const at::Tensor times = tabulate<Time>(count, [](int64_t i) { return (90 - i % 3 * 30) * kDay; });
  const at::Tensor outputs = evaluate_trees({get_world(), four_parts}, nodes, times, 7);
  const LoadedStore single(Group(), one_part);
  ASSERT_EQ(outputs.size(0), count);
  for (int64_t i = 0; i < count; ++i)
    EXPECT_TRUE(outputs.narrow(0, i, 1).equal(
        evaluate_trees(single, nodes.narrow(0, i, 1), times.narrow(0, i, 1), 1)));
}

// Orders, which have times but no ids, and the users who placed them. With `has_later_rows`, the tables also
// have users and orders from day 50 on, which shift the input indices of all other users and most orders.
Dataset make_order_database(bool has_later_rows) {
  constexpr int64_t kUserCount = 10;
  const int64_t new_user_count = has_later_rows ? 3 : 0;
  std::vector<std::pair<int64_t, Time>> orders;
  for (int64_t i = 0; i < 200; ++i) {
    if (has_later_rows && i % 3 == 0)
      orders.emplace_back(i % (kUserCount + new_user_count), (50 + i % 2) * kDay);
    orders.emplace_back(new_user_count + RandomKey(i).uniform_int(kUserCount), (i * 7 % 50) * kDay);
  }
  const int64_t order_count = std::ssize(orders);
  Dataset dataset{.node_count = order_count + new_user_count + kUserCount};
  dataset.node_types = {{"order", order_count}, {"user", new_user_count + kUserCount}};
  dataset.edge_types = {{"placed_by", 0, 1, false}};
  dataset.splits.resize(dataset.node_count);
  dataset.node_times.assign(dataset.node_count, kNoTime);
  dataset.names.indptr = {0};
  test::EdgePairs edges;
  for (int64_t node = 0; node < dataset.node_count; ++node) {
    dataset.names.bytes += std::to_string(node < order_count ? node : dataset.node_count - node);
    dataset.names.indptr.push_back(std::ssize(dataset.names.bytes));
    if (node >= order_count) continue;
    edges.emplace_back(node, order_count + orders[node].first);
    dataset.node_times[node] = orders[node].second;
  }
  dataset.edges = test::to_edge_list(std::move(edges));
  return dataset;
}

TEST(TemporalSampling, RowsFromSeedTimeOnDoNotChangeSample) {
  const auto evaluate_users = [](bool has_later_rows, Time time, bool most_recent) {
    const Dataset dataset = make_order_database(has_later_rows);
    const SharedGraph graph(dataset);
    return evaluate_trees({get_world(), graph}, make_range(dataset.node_count - 10, 10),
                          at::full({10}, time, at::kLong), 4, most_recent);
  };
  for (const bool most_recent : {false, true}) {
    EXPECT_TRUE(
        evaluate_users(false, 50 * kDay, most_recent).equal(evaluate_users(true, 50 * kDay, most_recent)));
    EXPECT_FALSE(evaluate_users(false, 50 * kDay + 1, most_recent)
                     .equal(evaluate_users(true, 50 * kDay + 1, most_recent)));
  }
}

TEST(TemporalSampling, UniformSamplingCoversVisibleEdgesEqually) {
  const Dataset dataset = make_order_database(true);
  const SharedGraph graph(dataset);
  const LoadedStore loaded(Group(), graph);
  const at::Tensor seed =
      InputIndexMap(Group(), loaded.share).find_ids(Group(), make_range(dataset.node_count - 1, 1));
  constexpr int64_t kTrialCount = 2000;
  // All of these times see the same edges.
  const Sample sample = sample_blocks(Group(), loaded.share, seed.repeat({kTrialCount}), RandomKey(1),
                                      {{2}, false, kAllFields, false, true}, nullptr,
                                      at::arange(kTrialCount).add(49 * kDay + 1));
  const Fields& edata = sample.blocks[0].edata();
  const auto degree = edata[fields::kRelationDegree][0].item<int64_t>();
  const at::Tensor counts = edata[kEdgeIndexField].bincount();
  const at::Tensor frequencies = counts.masked_select(counts.gt(0)).div(2.0 * kTrialCount / degree);
  EXPECT_EQ(frequencies.numel(), degree);
  EXPECT_LT(frequencies.sub(1).abs().max().item<double>(), 0.3);
}

TEST(TemporalSampling, DegreesCountOnlyVisibleEdges) {
  const SharedGraph graph(test::make_typed_graph({.edge_times = true}));
  const LoadedStore loaded(get_world(), graph);
  const Graph block = sample_blocks(get_world(), loaded.share, make_range(0, 100), RandomKey(),
                                    {{kAllNeighbors}}, nullptr, at::arange(100).mul(kDay))
                          .blocks[0];
  EXPECT_EQ(to_vector(block.parent_info().out_degrees.narrow(0, 0, 100)), to_vector(block.in_degrees()));
}

TEST(TemporalSampling, TimesAndTypesAddNoHostReads) {
  SKIP_WITHOUT("simulated");
  const Group group = test::attach_device(get_world(), "simulated");
  const auto count_host_waits = [&](const Dataset& dataset, const at::Tensor& times) {
    const SharedGraph graph(dataset);
    Share share{SharedStore(group, graph.path())};
    share.copy_to_device(group.device());
    const std::atomic<int64_t>& waits = test::simulated::get_counters().host_waits;
    const int64_t initial_waits = waits;
    sample_blocks(group, share, make_range(0, 20), RandomKey(), {{3, 3}, false, kAllFields}, nullptr, times);
    return waits - initial_waits;
  };
  EXPECT_EQ(count_host_waits(test::make_typed_graph({.edge_times = true, .edge_features = true}),
                             at::arange(20).mul(kDay)),
            count_host_waits(test::make_typed_graph({.typed = false}), {}));
}

TEST(TemporalSampling, RejectsOptionsThatDoNotFitGraph) {
  const auto sample = [](const test::TypedGraphOptions& graph_options, const SamplerOptions& options) {
    const SharedGraph graph(test::make_typed_graph(graph_options));
    const Share share(SharedStore(get_world(), graph.path()), {.neighbor_input_indices = true});
    sample_blocks(get_world(), share, make_range(0, 1), RandomKey(), options, nullptr,
                  at::zeros({1}, at::kLong));
  };
  EXPECT_THAT([&] { sample({.edge_features = true}, {{2}, /*labor=*/true}); }, test::fails_with("LABOR"));
  EXPECT_THAT([&] { sample({}, {.fanout = {2}, .most_recent = true}); }, test::fails_with("with times"));
  EXPECT_THAT([&] { sample({.directed = true, .edge_times = true}, {{2}}); },
              test::fails_with("out-degrees"));
}

TEST(UniqueIds, DeduplicatesPairsWithEqualHashes) {
  for (const std::string device : {"cpu", "simulated", "cuda"}) {
    if (!test::get_skip_reason(device).empty()) continue;
    const at::Device target = test::attach_device(get_world(), device).device();
    const int32_t colliding_id = IdHashTable::hash_pair(IdHashTable::hash_pair(4, 10), 20);
    const UniqueIds unique =
        unique_with_inverse(to_tensor<int32_t>({4, 4, colliding_id, 4, 4, colliding_id}).to(target), 2,
                            to_tensor<Time>({10, 10, 20, 20, 10, 20}).to(target));
    EXPECT_THAT(to_vector(unique.ids), testing::ElementsAre(4, 4, colliding_id, 4));
    EXPECT_THAT(to_vector(unique.times), testing::ElementsAre(10, 10, 20, 20));
    EXPECT_THAT(to_vector(unique.inverse), testing::ElementsAre(0, 1, 2, 3, 0, 2));
  }
}

TEST(TypedTable, RoutesOnlyNodesOfEmbeddingTypes) {
  const Dataset dataset = test::make_typed_graph({.edge_times = true, .target_count = 100});
  const SharedGraph graph(dataset);
  LoadedStore loaded(get_world(), graph);
  constexpr int64_t kTagType = 2;
  const at::Tensor embeddings = loaded.share.input_indices.to(at::kFloat).unsqueeze(1);
  loaded.features.set_embeddings(kTagType, embeddings);
  const Batch batch = Loader(get_world(), loaded.share, loaded.features, labelled_nodes(loaded.share),
                             {{{3, 3}, false, kAllFields}, 40})
                          .next();
  const OwnerExchange& owners = batch.embedding_route->owners;
  EXPECT_TRUE(
      gather_rows(loaded.share.node_types, owners.get_requested_rows()).eq(kTagType).all().item<bool>());
  const at::Tensor fetched = owners.reply(gather_rows(embeddings, owners.get_requested_rows()));
  EXPECT_GT(fetched.size(0), 0);
  EXPECT_LE(fetched.size(0), dataset.node_types[kTagType].node_count);

  const std::vector<int64_t> nodes = loaded.find_input_indices(batch.inputs);
  const at::Tensor expected = gather_reference_features(dataset, loaded.share.manifest, nodes);
  expected.select(1, 0).add_(to_tensor(nodes).mul(batch.blocks[0].srcdata()[fields::kNodeType].eq(kTagType)));
  EXPECT_TRUE(insert_embeddings(batch, fetched).tensor().equal(expected));
  EXPECT_TRUE(loaded.features.fetch(get_world(), batch.inputs).tensor().equal(expected));
}

TEST(TypedTable, StandardizesEachTypeOverSelectedRows) {
  const SharedGraph graph(test::make_typed_graph());
  const LoadedStore loaded(get_world(), graph);
  const Share& share = loaded.share;
  const at::Tensor rows = find_positions(share.input_indices.remainder(2).eq(0));
  const ShardedTable table =
      normalize(loaded.features, share.ownership, standardize_columns(get_world(), loaded.features, rows));
  const at::Tensor ids = InputIndexMap(get_world(), share).find_ids(get_world(), make_range(0, 100).mul(2));
  const Rows features = table.fetch(get_world(), ids);
  const at::Tensor users = features.parts()[0].tensor();
  EXPECT_TRUE(test::is_close(users.std(0, /*unbiased=*/false), at::ones({8})));
  EXPECT_LT(users.mean(0).abs().max().item<float>(), 1e-5);
  ASSERT_TRUE(features.parts()[1].is_sparse());
  const at::Tensor deviations = features.parts()[1].tensor().std(0, /*unbiased=*/false);
  EXPECT_LT(deviations.masked_select(deviations.gt(0)).sub(1).abs().max().item<float>(), 1e-5);
  EXPECT_TRUE(table.select_local_rows(rows).tensor().equal(
      table.fetch(get_world(), share.to_node_ids(rows)).tensor()));
}

}  // namespace
}  // namespace shardsage
