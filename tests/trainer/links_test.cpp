// Tests which edges pass messages in link prediction, and which are training examples.
#include <ATen/ops/stack.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/link/link_sampler.h>
#include <shardsage/sampler/loader.h>
#include <shardsage/store/store_dataset.h>
#include <shardsage/tensor/primitives.h>

#include <set>

#include "support/expect.h"
#include "support/shared_graph.h"

namespace shardsage {
namespace {

using nlohmann::json;
using test::get_world;
// Directed edges, as the input indices of source and destination.
using EdgeSet = std::set<std::pair<int32_t, int32_t>>;

template <class Set>
Set merge_across_ranks(const Group& group, const Set& local) {
  Set all;
  for (const std::string& text : group.all_gather(json(local).dump()))
    all.merge(json::parse(text).get<Set>());
  return all;
}

EdgeSet collect_edges(const Share& share, const at::Tensor& indptr, const at::Tensor& sources) {
  const auto indptr_values = as_span<const int64_t>(indptr);
  EdgeSet edges;
  for (int64_t row = 0; const InputIndex destination : as_span<const InputIndex>(share.input_indices)) {
    for (int64_t edge = indptr_values[row]; edge < indptr_values[row + 1]; ++edge)
      edges.emplace(as_span<const InputIndex>(sources)[edge], destination);
    ++row;
  }
  return merge_across_ranks(get_world(), edges);
}

EdgeSet collect_edges(const Graph& block) {
  const auto input_indices = as_span<const InputIndex>(block.parent_info().ids);
  const auto indptr = as_span<const int64_t>(block.in_csr().indptr);
  const auto sources = as_span<const Row>(block.in_csr().indices);
  EdgeSet edges;
  for (int64_t row = 0; row < block.num_dst(); ++row) {
    for (int64_t edge = indptr[row]; edge < indptr[row + 1]; ++edge)
      edges.emplace(input_indices[sources[edge]], input_indices[row]);
  }
  return edges;
}

struct LinkPipeline {
  LinkPipeline(const Group& source_group, const Path& path, int64_t fanout = kAllNeighbors)
      : group(source_group),
        store(group, path),
        share(store, {.edge_split_seed = 3}),
        target(share.manifest),
        features(load_features(store)),
        loader(group, share, features, list_training_edges(group, share, target),
               {.sampler = {{fanout, fanout}},
                .batch_size = 100,
                .batch_builder =
                    LinkSampler(share, target).with_negatives({group, share, target, Split::train}, 2)}) {}

  // Maps each position in the global batch to the input indices of the source, the destination and the two
  // negative samples.
  std::map<int64_t, std::array<int32_t, 4>> collect_examples(const Batch& batch) const {
    const auto input_indices = as_span<const InputIndex>(batch.blocks.back().parent_info().ids);
    const Row* row = as_span<const Row>(batch.examples.targets).data();
    std::map<int64_t, std::array<int32_t, 4>> examples;
    for (const int64_t position : as_span<const int64_t>(batch.examples.indices)) {
      for (int32_t& input_index : examples[position]) input_index = input_indices[*row++];
    }
    return merge_across_ranks(group, examples);
  }

  Group group;
  SharedStore store;
  Share share;
  TargetRelation target;
  ShardedTable features;
  Loader loader;
};

class LinkSampling : public testing::TestWithParam<bool> {
 protected:
  const test::GraphSpec spec_ =
      test::make_random_graph({.node_count = 80, .edge_count = 500, .directed = GetParam()});
  const test::SharedGraph graph_{spec_};
};
INSTANTIATE_TEST_SUITE_P(Each, LinkSampling, testing::Bool(),
                         [](const auto& directed) { return directed.param ? "directed" : "undirected"; });

TEST_P(LinkSampling, HeldOutEdgesAndTheirReversesAreExcludedFromMessagesAndDegrees) {
  const LinkPipeline pipeline(get_world(), graph_.path());
  const Share& share = pipeline.share;
  const EdgeSet training = collect_edges(share, share.adjacency.indptr, share.neighbor_input_indices);
  const EdgeSet held_out =
      collect_edges(share, share.held_out.adjacency.indptr, share.held_out.neighbor_input_indices);
  EXPECT_EQ(training.size() + held_out.size(), share.manifest.directed_edge_count);
  EXPECT_NEAR(1.0 * held_out.size() / share.manifest.directed_edge_count, 0.15, 0.06);
  for (const auto& [u, v] : held_out) EXPECT_FALSE(training.contains({u, v}) || training.contains({v, u}));
  for (int64_t row = 0; const InputIndex node : as_span<const InputIndex>(share.input_indices)) {
    const auto is_in_edge = [&](const auto& edge) { return edge.first != node && edge.second == node; };
    const auto is_out_edge = [&](const auto& edge) { return edge.first == node && edge.second != node; };
    EXPECT_EQ(as_span<const int32_t>(share.in_degrees)[row], std::ranges::count_if(training, is_in_edge));
    EXPECT_EQ(as_span<const int32_t>(share.out_degrees)[row++], std::ranges::count_if(training, is_out_edge));
  }
}

TEST_P(LinkSampling, BlocksExcludeExactlyTheGlobalBatchEdgesAndTheirReverses) {
  LinkPipeline pipeline(get_world(), graph_.path());
  const EdgeSet training =
      collect_edges(pipeline.share, pipeline.share.adjacency.indptr, pipeline.share.neighbor_input_indices);
  EdgeSet unseen = training;
  std::erase_if(unseen, [](const auto& edge) { return edge.first == edge.second; });
  for (int64_t step = 0; step < pipeline.loader.steps_per_epoch(); ++step) {
    const Batch batch = pipeline.loader.next();
    EdgeSet allowed = training;
    for (const auto& [position, nodes] : pipeline.collect_examples(batch)) {
      EXPECT_EQ(unseen.erase({nodes[0], nodes[1]}), 1);
      if (!spec_.directed) unseen.erase({nodes[1], nodes[0]});
      allowed.erase({nodes[0], nodes[1]});
      allowed.erase({nodes[1], nodes[0]});
    }
    for (const Graph& block : batch.blocks) {
      const auto destinations = as_span<const int32_t>(block.parent_info().ids).first(block.num_dst());
      EdgeSet expected = allowed;
      std::erase_if(expected,
                    [&](const auto& edge) { return std::ranges::count(destinations, edge.second) == 0; });
      EXPECT_EQ(collect_edges(block), expected);
    }
  }
  EXPECT_THAT(unseen, testing::IsEmpty());
}

TEST_P(LinkSampling, BatchesMatchASingleRankOnOnePart) {
  const test::SharedGraph single_part_graph(spec_, {.parts = 1});
  LinkPipeline single_rank(Group(), single_part_graph.path(), 3);
  LinkPipeline all_ranks(get_world(), graph_.path(), 3);
  for (int step = 0; step < 6; ++step) {
    const Batch expected = single_rank.loader.next();
    const Batch batch = all_ranks.loader.next();
    EXPECT_EQ(all_ranks.collect_examples(batch), single_rank.collect_examples(expected));
    EXPECT_EQ(merge_across_ranks(get_world(), collect_edges(batch.blocks[0])),
              collect_edges(expected.blocks[0]));
  }
}

TEST_P(LinkSampling, EdgeLookupIncludesHeldOutEdges) {
  const LinkPipeline pipeline(get_world(), graph_.path());
  EdgeSet edges(spec_.edges.begin(), spec_.edges.end());
  const at::Tensor sources = tabulate<InputIndex>(80 * 80, [](int64_t i) { return i / 80; });
  const at::Tensor destinations = tabulate<InputIndex>(80 * 80, [](int64_t i) { return i % 80; });
  const InputIndexMap index_map(get_world(), pipeline.share);
  const at::Tensor source_ids = index_map.find_ids(get_world(), sources);
  const at::Tensor has_edge = has_edges_between(get_world(), pipeline.share, pipeline.target, source_ids,
                                                index_map.find_ids(get_world(), destinations));
  for (int i = 0; const bool found : as_span<const bool>(has_edge)) {
    EXPECT_EQ(found,
              edges.contains({i / 80, i % 80}) || (!spec_.directed && edges.contains({i % 80, i / 80})));
    ++i;
  }
}

TEST_P(LinkSampling, SharedCandidatesAreTheGlobalDestinationsAndKnowTheTrainingEdges) {
  const LinkPipeline pipeline(get_world(), graph_.path());
  const Share& share = pipeline.share;
  const EdgeSet training = collect_edges(share, share.adjacency.indptr, share.neighbor_input_indices);
  const Examples edges = list_training_edges(get_world(), share, pipeline.target);
  const SharedCandidateSampler sampler(share, pipeline.target, edges.global_count, /*finds_edges=*/true);
  const Examples batch =
      sampler(get_world(), Schedule(get_world(), edges, 40, RandomKey(1)).get_local_batch(0), RandomKey(2))
          .examples;
  const auto find_input_indices = [&](SharedCandidateSampler::Column column) {
    return fetch_values(get_world(), share, share.input_indices,
                        gather_rows(batch.seeds, batch.columns[column]));
  };
  const at::Tensor source_indices = find_input_indices(SharedCandidateSampler::kSourceRows);
  const at::Tensor candidate_indices = find_input_indices(SharedCandidateSampler::kCandidateRows);
  const auto sources = as_span<const int32_t>(source_indices);
  const auto candidates = as_span<const int32_t>(candidate_indices);
  const bool* is_linked = batch.columns[SharedCandidateSampler::kIsLinked].const_data_ptr<bool>();
  for (const int32_t candidate : candidates) {
    for (const int32_t source : sources) EXPECT_EQ(*is_linked++, training.contains({source, candidate}));
  }
  std::set<int32_t> destinations;
  const auto targets = as_span<const int32_t>(batch.targets);
  for (size_t i = 0; i < targets.size(); i += 2) {
    EXPECT_TRUE(training.contains({sources[targets[i]], candidates[targets[i + 1]]}));
    destinations.insert(candidates[targets[i + 1]]);
  }
  EXPECT_THAT(merge_across_ranks(get_world(), destinations), testing::UnorderedElementsAreArray(candidates));
}

TEST(TypedLinkSampling, NegativesHaveTheDestinationTypeAndOtherEdgeTypesStay) {
  const test::SharedGraph graph(test::make_typed_graph());
  const SharedStore store(get_world(), graph.path());
  const Share share(store, {.edge_split_seed = 0});
  const TargetRelation target(share.manifest);
  const EdgeRelations held_out_relations(share.held_out);
  for (int64_t edge = 0; edge < share.held_out.adjacency.entry_count(); ++edge)
    EXPECT_TRUE(target.contains(held_out_relations[edge]));
  LinkSampler sampler =
      LinkSampler(share, target).with_negatives({get_world(), share, target, Split::train}, 5);
  const Examples batch =
      sampler(get_world(), list_training_edges(get_world(), share, target), RandomKey(0)).examples;
  const at::Tensor types =
      share.find_node_types(gather_rows(batch.seeds, batch.targets.flatten())).view(batch.targets.sizes());
  EXPECT_TRUE(types.select(1, 0).eq(target.source_type).all().item<bool>());
  EXPECT_TRUE(types.slice(1, 1).eq(target.destination_type).all().item<bool>());
}

// The features of EventIndex::summarize() for events that are (time, edge index, value), by a plain scan.
void append_expected_summary(std::vector<std::tuple<Time, int64_t, float>> events, Time time,
                             std::vector<float>& features) {
  std::erase_if(events, [&](const auto& event) { return std::get<0>(event) >= time; });
  std::ranges::sort(events, std::greater());
  features.push_back(std::log1p(events.size()) / 2);
  for (const size_t window_size : {1, 3, 10, 1000}) {
    const size_t count = std::min(window_size, events.size());
    double sum = 0;
    for (size_t i = 0; i < count; ++i) sum += std::get<2>(events[i]);
    features.push_back(count == 0 ? 0 : 4 - std::log1p((time - std::get<0>(events[count - 1])) / 1e6) / 5);
    features.push_back(count == 0 ? 0 : sum / count);
  }
}

TEST(EventHistory, SummarizesExactlyTheEarlierEvents) {
  const Dataset dataset =
      test::make_typed_graph({.typed = false, .user_count = 16, .edge_count = 400, .edge_times = true});
  const test::EdgePairs pairs = test::read_edge_pairs(dataset.edges);
  const test::SharedGraph graph(dataset);
  const Share share(SharedStore(get_world(), graph.path()), {.edge_examples = true});
  const Events events = list_events(get_world(), share, TargetRelation(share.manifest));
  const EventHistory history(get_world(), share.ownership, events,
                             events.edge_indices.to(at::kFloat).div(400).unsqueeze(1));
  const at::Tensor features = history.compute_features(
      get_world(), at::stack({events.sources, events.destinations}, 1), events.times);

  std::vector<float> expected;
  for (const int64_t edge : as_span<const int64_t>(events.edge_indices)) {
    const auto [source, destination] = pairs[edge];
    for (const auto& [node, partner] : {std::pair{source, destination}, {destination, source}}) {
      std::array<std::vector<std::tuple<Time, int64_t, float>>, 3> groups;
      for (int64_t i = 0; i < std::ssize(pairs); ++i) {
        const std::tuple event(dataset.edge_times[i], i, i / 400.0F);
        if (pairs[i].second == node) groups[0].push_back(event);
        if (pairs[i].first == node) groups[1].push_back(event);
        if (pairs[i] == std::pair{partner, node}) groups[2].push_back(event);
      }
      for (const auto& group : groups) append_expected_summary(group, dataset.edge_times[edge], expected);
    }
  }
  EXPECT_EQ(all_reduce_scalar(get_world(), events.size()), 400);
  EXPECT_TRUE(features.flatten().allclose(to_tensor(expected), 1e-4, 1e-5));
}

TEST(EventTimes, NeitherDirectionOfAnEventIsVisibleAtItsTime) {
  const Dataset dataset = test::make_typed_graph({.typed = false, .edge_times = true, .node_times = true});
  const test::SharedGraph graph(dataset);
  const Share share(SharedStore(get_world(), graph.path()), {.edge_examples = true});
  const Events events = list_events(get_world(), share, TargetRelation(share.manifest));
  at::Tensor earliest_times =
      allocate_pooled({dataset.edges.count}, at::kLong).fill_(std::numeric_limits<Time>::max());
  earliest_times.scatter_reduce_(0, share.edge_indices, share.edge_times, "amin");
  get_world().all_reduce(earliest_times, ReduceOp::min);
  EXPECT_TRUE(events.times.equal(earliest_times.index_select(0, events.edge_indices)));
}

TEST(GivenEdgeSplit, SurvivesRepartitioningAndNeverTrainsOnAHeldOutEdgesReverse) {
  for (const bool directed : {false, true}) {
    const test::ScratchDirectory scratch;
    if (get_world().rank() == 0) {
      Dataset dataset = test::to_dataset(
          {.node_count = 4, .edges = {{0, 1}, {1, 0}, {1, 2}, {2, 3}, {2, 3}, {3, 0}}, .directed = directed});
      dataset.edge_splits = {Split::train, Split::test,  Split::train,
                             Split::valid, Split::train, Split::none};
      partition(std::move(dataset), scratch / "first", {.parts = 1});
      partition(read_store(Store(scratch / "first")), scratch / "second", {.parts = 2});
    }
    const Share share(SharedStore(get_world(), get_world().broadcast((scratch / "second").string())),
                      {.edge_split_seed = 0});
    EXPECT_EQ(collect_edges(share, share.adjacency.indptr, share.neighbor_input_indices),
              (directed ? EdgeSet{{1, 2}} : EdgeSet{{1, 2}, {2, 1}}));
  }
}

}  // namespace
}  // namespace shardsage
