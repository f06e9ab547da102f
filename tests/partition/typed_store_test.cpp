#include <shardsage/partition/output/report.h>
#include <shardsage/partition/partition.h>
#include <shardsage/store/store_dataset.h>

#include <map>
#include <tuple>

#include "support/expect.h"
#include "support/graphs.h"
#include "support/scratch.h"

namespace shardsage {
namespace {

test::TypedGraphOptions generate_typed_options() {
  const auto generate_flag = [] { return *rc::gen::resize(100, rc::gen::arbitrary<bool>()); };
  const auto generate_count = [](int min, int max) {
    return *rc::gen::resize(100, rc::gen::inRange(min, max));
  };
  return {.typed = generate_flag(),
          .user_count = generate_count(5, 40),
          .item_count = generate_count(1, 30),
          .tag_count = generate_count(1, 5),
          .edge_count = generate_count(1, 300),
          .directed = generate_flag(),
          .weighted = generate_flag(),
          .edge_times = generate_flag(),
          .edge_labels = generate_flag(),
          .edge_features = generate_flag(),
          .node_times = generate_flag(),
          .edge_splits = generate_flag(),
          .target_count = generate_flag() ? 50 : 0,
          .negative_edge_count = generate_flag() ? 9 : 0,
          .seed = *rc::gen::arbitrary<uint64_t>()};
}

template <class T>
std::vector<T> read_or_fill(const Store& store, std::string_view array, int64_t count, T value) {
  return store.manifest().arrays.contains(array) ? store.read_all<T>(array) : std::vector<T>(count, value);
}

template <class T>
T get_or_default(const std::vector<T>& values, int64_t index, T value) {
  return values.empty() ? value : values[index];
}

// (destination, relation, time, the edge index of an event or else the source).
using EntryKey = std::tuple<int32_t, int32_t, Time, int64_t>;

struct ExpectedEntry {
  InputIndex source;
  int64_t edge_index = 0;
  float weight = 0;
  Split split = Split::none;
};

std::map<EntryKey, ExpectedEntry> compute_expected_entries(const Dataset& dataset, const Manifest& manifest) {
  std::vector<InputIndex> sources(dataset.edges.count);
  std::vector<InputIndex> destinations(dataset.edges.count);
  std::vector<float> weights(dataset.edges.weighted ? dataset.edges.count : 0);
  dataset.edges.read(0, {sources, destinations, weights});
  const bool has_columns = !dataset.edge_times.empty() || dataset.edge_features.dimension > 0 ||
                           !dataset.edge_labels.classes.empty();
  std::map<EntryKey, ExpectedEntry> entries;
  for (int64_t edge = 0; edge < dataset.edges.count; ++edge) {
    const int32_t type = get_or_default<uint16_t>(dataset.edge_type_indices, edge, 0);
    const auto add_entry = [&](InputIndex source, InputIndex destination, int32_t relation) {
      const Time time = std::max(get_or_default(dataset.edge_times, edge, kNoTime),
                                 get_or_default(dataset.node_times, source, kNoTime));
      const EntryKey key(destination, relation, time, has_columns && type == 0 ? edge : int64_t{source});
      ExpectedEntry& entry = entries.try_emplace(key, ExpectedEntry{source, edge}).first->second;
      entry.weight += get_or_default(weights, edge, 0.0F);
      entry.split = std::max(entry.split, get_or_default(dataset.edge_splits, edge, Split::none));
    };
    const auto forward = std::ranges::find(manifest.relations, type, &Relation::edge_type);
    add_entry(sources[edge], destinations[edge], forward - manifest.relations.begin());
    if (!dataset.directed && sources[edge] != destinations[edge])
      add_entry(destinations[edge], sources[edge], forward->reverse_relation);
  }
  for (const auto& [key, entry] : entries) {
    const auto [destination, relation, time, order] = key;
    if (!dataset.directed || entry.split <= Split::train || (has_columns && relation == 0)) continue;
    const auto reverse = entries.find(
        {entry.source, relation, get_or_default(dataset.node_times, destination, kNoTime), destination});
    if (reverse != entries.end() && reverse->second.split == Split::train)
      reverse->second.split = Split::none;
  }
  return entries;
}

void check_typed_edges(const Store& store, const Dataset& dataset) {
  const Manifest& manifest = store.manifest();
  const int64_t count = manifest.directed_edge_count;
  const auto input_indices = store.read_all<InputIndex>(arrays::kInputIndices);
  const auto indptr = store.read_all<int64_t>(arrays::kIndptr);
  const auto sources = store.read_all<NodeId>(arrays::kNeighbors);
  const auto relations = read_or_fill<int16_t>(store, arrays::kEdgeRelations, count, 0);
  const auto times = read_or_fill(store, arrays::kEdgeTimes, count, kNoTime);
  const auto edge_indices = read_or_fill<int64_t>(store, arrays::kEdgeIndices, 0, 0);
  const auto weights = read_or_fill(store, arrays::kWeights, count, 0.0F);
  const auto splits = read_or_fill(store, arrays::kEdgeSplits, count, Split::none);
  const auto labels = read_or_fill<int32_t>(store, arrays::kEdgeLabels, count, -1);
  const auto features = read_or_fill(store, arrays::kEdgeFeatures, 0, 0.0F);
  const std::vector<float> input_features =
      test::read_feature_rows(dataset.edge_features, dataset.edges.count);
  const int64_t dimension = dataset.edge_features.dimension;
  const std::map<EntryKey, ExpectedEntry> expected_entries = compute_expected_entries(dataset, manifest);
  RC_ASSERT(std::ssize(expected_entries) == count);
  std::vector<int32_t> out_degrees(manifest.node_count);
  for (NodeId id = 0; id < manifest.node_count; ++id) {
    auto next = expected_entries.lower_bound({input_indices[id], 0, kNoTime, 0});
    for (int64_t entry = indptr[id]; entry < indptr[id + 1]; ++entry) {
      const auto& [key, expected] = *next++;
      RC_ASSERT(key == EntryKey(input_indices[id], relations[entry], times[entry], std::get<3>(key)));
      RC_ASSERT(input_indices[sources[entry]] == expected.source);
      RC_ASSERT(manifest.find_node_id_type(sources[entry]) ==
                manifest.relations[relations[entry]].source_type);
      RC_ASSERT(manifest.find_node_id_type(id) == manifest.relations[relations[entry]].destination_type);
      RC_ASSERT(get_or_default(edge_indices, entry, expected.edge_index) == expected.edge_index);
      // The total is halved in the rare case that all edges of a relation are listed in both directions.
      RC_ASSERT(weights[entry] == expected.weight || (count < 40 && weights[entry] == expected.weight / 2));
      RC_ASSERT(splits[entry] == expected.split);
      RC_ASSERT(labels[entry] == get_or_default(dataset.edge_labels.classes, expected.edge_index, -1));
      for (int64_t column = 0; column < dimension; ++column)
        RC_ASSERT(features[entry * dimension + column] ==
                  input_features[expected.edge_index * dimension + column]);
      out_degrees[sources[entry]] += sources[entry] != id && times[entry] < test::kValidFrom;
    }
  }
  RC_ASSERT(out_degrees == store.read_all<int32_t>(arrays::kOutDegrees));
}

void check_typed_features(const Store& store, const Dataset& dataset) {
  const Manifest& manifest = store.manifest();
  const auto input_indices = store.read_all<InputIndex>(arrays::kInputIndices);
  const Dataset restored = read_store(store);
  for (int32_t index = 0; index < dataset.count_node_types(); ++index) {
    const NodeTypeInfo& type = manifest.node_types[index];
    const std::vector<float> expected = test::read_feature_rows(dataset.get_features(index), type.node_count);
    RC_ASSERT(test::read_feature_rows(restored.get_features(index), type.node_count) == expected);
    for (NodeId id = 0; id < manifest.node_count && type.feature_format == FeatureFormat::float32; ++id) {
      if (manifest.find_node_id_type(id) != index) continue;
      const auto row = store.read<float>(manifest.get_feature_array(arrays::kFeatures, index),
                                         manifest.count_type_nodes_before(index, id) * type.feature_count,
                                         type.feature_count);
      RC_ASSERT(
          std::equal(row.begin(), row.end(),
                     expected.begin() + (input_indices[id] - type.first_input_index) * type.feature_count));
    }
  }
}

void check_targets(const Store& store, const Targets& targets) {
  RC_ASSERT(store.manifest().targets.count_all() == std::ssize(targets.nodes));
  if (targets.nodes.empty()) return;
  const auto input_indices = store.read_all<InputIndex>(arrays::kInputIndices);
  const auto indptr = store.read_all<int64_t>(arrays::kTargetIndptr);
  const auto indices = store.read_all<int32_t>(arrays::kTargetIndices);
  const auto times = read_or_fill(store, arrays::kTargetTimes, std::ssize(indices), kNoTime);
  const auto labels = store.read_all<int32_t>(arrays::kTargetLabels);
  const auto splits = store.read_all<Split>(arrays::kTargetSplits);
  const auto positions = store.read_all<int32_t>(arrays::kTargetSplitPositions);
  for (size_t id = 0; id < input_indices.size(); ++id) {
    for (int64_t row = indptr[id]; row < indptr[id + 1]; ++row) {
      const int32_t target = indices[row];
      RC_ASSERT(targets.nodes[target] == input_indices[id]);
      RC_ASSERT(times[row] == get_or_default(targets.times, target, kNoTime));
      RC_ASSERT(labels[row] == targets.labels.classes[target]);
      RC_ASSERT(splits[row] == targets.splits[target]);
      RC_ASSERT(positions[row] ==
                std::count(targets.splits.begin(), targets.splits.begin() + target, splits[row]));
    }
  }
}

Manifest write_typed_store(Dataset dataset, const PartitionOptions& options = {}) {
  const test::ScratchDirectory directory;
  return partition(std::move(dataset), directory / "store", options).manifest;
}

// The values of a per-node array, by original id.
std::map<std::string, int32_t> read_by_original_id(Dataset dataset, std::string_view array) {
  const test::ScratchDirectory directory;
  const Manifest manifest = partition(std::move(dataset), directory / "store", {.parts = 2}).manifest;
  const Store store(directory / "store");
  const NodeNames names = store.read_names();
  const auto input_indices = store.read_all<InputIndex>(arrays::kInputIndices);
  const auto values = store.read_all<int32_t>(array);
  std::map<std::string, int32_t> result;
  for (size_t id = 0; id < values.size(); ++id)
    result[format_original_id(manifest, names, input_indices[id])] = values[id];
  return result;
}

}  // namespace

TEST(TypedStore, MatchesItsInputAndSurvivesRepartitioning) {
  EXPECT_TRUE(rc::check([] {
    const Dataset dataset = test::make_typed_graph(generate_typed_options());
    const test::ScratchDirectory directory;
    const Manifest first =
        partition(dataset, directory / "store", {.parts = *rc::gen::inRange(1, 5)}).manifest;
    partition(read_store(Store(directory / "store")), directory / "store",
              {.parts = *rc::gen::inRange(1, 5), .overwrite = true});
    const Store store(directory / "store");
    check_typed_edges(store, dataset);
    check_typed_features(store, dataset);
    check_targets(store, dataset.targets);
    RC_ASSERT(read_store(store).test_negative_edges.destinations == dataset.test_negative_edges.destinations);
    const nlohmann::json expected = first;
    const nlohmann::json actual = store.manifest();
    for (const char* key : {"fingerprint", "structure", "version", "node_types", "edge_types", "relations",
                            "edge_examples", "targets", "valid_from", "max_time"})
      RC_ASSERT(actual.at(key).dump() == expected.at(key).dump());
  }));
}

TEST(TypedStore, AddsAReverseRelationUnlessSymmetricOrDirected) {
  const auto list_reverses = [](const test::TypedGraphOptions& options) {
    std::vector<int32_t> reverses;
    for (const Relation& relation : write_typed_store(test::make_typed_graph(options)).relations)
      reverses.push_back(relation.reverse_relation);
    return reverses;
  };
  EXPECT_THAT(list_reverses({.edge_times = true}), testing::ElementsAre(1, 0, 3, 2, 4));
  EXPECT_THAT(list_reverses({.directed = true}), testing::ElementsAre(-1, -1, -1));
  EXPECT_THAT(list_reverses({.typed = false}), testing::ElementsAre(0));
  EXPECT_THAT(list_reverses({.typed = false, .edge_labels = true}), testing::ElementsAre(1, 0));
}

TEST(TypedStore, UsesVersion1ForAnUntypedGraph) {
  EXPECT_EQ(write_typed_store(test::make_typed_graph({.typed = false, .edge_splits = true})).version, 1);
  EXPECT_EQ(write_typed_store(test::make_typed_graph({.typed = false, .target_count = 5})).version, 2);
  EXPECT_EQ(write_typed_store(test::make_typed_graph()).version, 2);
}

TEST(TypedStore, FingerprintCoversEveryColumn) {
  const Dataset original = test::make_typed_graph({.edge_times = true,
                                                   .edge_labels = true,
                                                   .edge_features = true,
                                                   .node_times = true,
                                                   .target_count = 20,
                                                   .negative_edge_count = 5});
  const std::vector<void (*)(Dataset&)> changes = {
      [](Dataset&) {},
      [](Dataset& dataset) { dataset.edge_times[0] += test::kDayCount * test::kDay; },
      [](Dataset& dataset) { dataset.edge_labels.classes[0] ^= 1; },
      [](Dataset& dataset) { dataset.edge_splits[0] = Split::none; },
      [](Dataset& dataset) {
        dataset.edge_features = test::to_dense_features(3, std::vector<float>(3 * dataset.edges.count));
      },
      [](Dataset& dataset) { dataset.edge_types[1].name = "other"; },
      [](Dataset& dataset) { dataset.node_types[1].features.sparse.values[0] += 1; },
      [](Dataset& dataset) { dataset.node_times[0] = 1; },
      [](Dataset& dataset) { dataset.valid_from += 1; },
      [](Dataset& dataset) { dataset.targets.times[0] += 1; },
      [](Dataset& dataset) { dataset.targets.labels.classes[0] ^= 1; },
      [](Dataset& dataset) { std::swap(dataset.valid_negative_edges, dataset.test_negative_edges); }};
  std::set<std::string> fingerprints;
  for (const auto change : changes) {
    Dataset dataset = original;
    change(dataset);
    EXPECT_TRUE(fingerprints.insert(write_typed_store(std::move(dataset)).fingerprint).second)
        << fingerprints.size();
  }
}

TEST(TypedStore, DegreesAndKeysIgnoreLaterNodesAndEdges) {
  // The node "late" starts after valid_from, and shifts the input indices of the others.
  const Dataset early = [] {
    Dataset dataset =
        test::to_dataset({.node_count = 3, .edges = {{0, 1}, {1, 2}}, .names = {"a", "b", "c"}});
    dataset.node_times = {5, 5, kNoTime};
    dataset.edge_times = {6, kNoTime};
    dataset.valid_from = 10;
    return dataset;
  }();
  Dataset full = test::to_dataset(
      {.node_count = 4, .edges = {{1, 2}, {2, 3}, {0, 1}, {1, 3}}, .names = {"late", "a", "b", "c"}});
  full.node_times = {10, 5, 5, kNoTime};
  full.edge_times = {6, kNoTime, kNoTime, 10};
  full.valid_from = 10;
  for (const std::string_view array : {arrays::kOutDegrees, arrays::kNodeKeys}) {
    std::map<std::string, int32_t> values = read_by_original_id(full, array);
    values.erase("late");
    EXPECT_EQ(values, read_by_original_id(early, array));
    EXPECT_NE(values["a"], values["b"]);
  }
}

TEST(TypedStore, RepeatFractionCountsOnlyEarlyEvents) {
  Dataset dataset = test::to_dataset({.node_count = 3, .edges = {{0, 1}, {2, 1}, {0, 1}, {1, 0}, {0, 1}}});
  dataset.edge_times = {1, 2, 3, 4, 10};
  dataset.valid_from = 10;
  EXPECT_EQ(write_typed_store(dataset).edge_types[0].repeat_fraction, 0.25);
}

TEST(TypedStore, RejectsAnEdgeWhoseEndpointHasAnotherType) {
  Dataset dataset = test::make_typed_graph();
  dataset.edge_type_indices[0] = 1;
  EXPECT_THAT([&] { write_typed_store(dataset); }, test::fails_with("edge 0"));
}

TEST(TypedStore, ReusesPartsWithTheSameTypeRanges) {
  const test::ScratchDirectory directory;
  const Manifest first = partition(test::make_typed_graph(), directory / "store", {.parts = 3}).manifest;
  const Manifest second =
      write_typed_store(test::make_typed_graph({.target_count = 9}), {.reuse = directory / "store"});
  EXPECT_EQ(second.type_starts, first.type_starts);
}

TEST(TypedPartition, BalancesEachTypeAndTheTrainingTargets) {
  const test::ScratchDirectory directory;
  const Dataset dataset = test::make_typed_graph({.user_count = 3000,
                                                  .item_count = 900,
                                                  .tag_count = 200,
                                                  .edge_count = 12'000,
                                                  .edge_times = true,
                                                  .target_count = 2000});
  const Manifest manifest = partition(dataset, directory / "store", {.parts = 4}).manifest;
  const VertexWeight totals = {
      4100, manifest.directed_edge_count, manifest.targets.count(Split::train), 3000, 900, 200};
  for (const VertexWeight& weight : compute_part_weights(Store(directory / "store"))) {
    ASSERT_EQ(weight.size(), totals.size());
    for (size_t i = 0; i < totals.size(); ++i)
      EXPECT_NEAR(weight[i], totals[i] / 4.0, 0.05 * totals[i] / 4) << i;
  }
  // A random assignment cuts 75% of the edges, and the latent classes 19%.
  EXPECT_LT(manifest.compute_cut_percent(), 45);
}

}  // namespace shardsage
