#include <c10/util/Half.h>
#include <shardsage/partition/partition.h>
#include <shardsage/store/store.h>

#include <map>

#include "support/expect.h"
#include "support/graphs.h"
#include "support/scratch.h"

namespace shardsage {
namespace {

using test::GraphSpec;

// The weight of each directed edge, keyed by (destination, source).
using EdgeWeightMap = std::map<std::pair<InputIndex, InputIndex>, float>;

EdgeWeightMap compute_expected_edges(const GraphSpec& spec) {
  EdgeWeightMap input_edges;
  for (size_t i = 0; i < spec.edges.size(); ++i) {
    input_edges[{spec.edges[i].second, spec.edges[i].first}] += spec.weights.empty() ? 0 : spec.weights[i];
  }
  EdgeWeightMap edges = input_edges;
  if (spec.directed) return edges;
  const bool is_symmetric_matrix = std::ranges::all_of(input_edges, [&](const auto& entry) {
    const auto reverse = input_edges.find({entry.first.second, entry.first.first});
    return reverse != input_edges.end() && reverse->second == entry.second;
  });
  for (const auto& [edge, weight] : input_edges) {
    if (!is_symmetric_matrix && edge.first != edge.second) edges[{edge.second, edge.first}] += weight;
  }
  return edges;
}

void check_edges(const Store& store, const GraphSpec& spec) {
  const Manifest& manifest = store.manifest();
  const auto input_indices = store.read_all<InputIndex>(arrays::kInputIndices);
  const auto indptr = store.read_all<int64_t>(arrays::kIndptr);
  const auto sources = store.read_all<NodeId>(arrays::kNeighbors);
  const auto weights = manifest.weighted ? store.read_all<float>(arrays::kWeights) : std::vector<float>();
  const auto find_part = [&](int64_t id) { return std::ranges::upper_bound(manifest.part_starts, id); };
  EdgeWeightMap edges;
  std::vector<int32_t> out_degrees(spec.node_count);
  int64_t directed_cut = 0;
  int64_t self_loop_count = 0;
  for (NodeId id = 0; id < spec.node_count; ++id) {
    for (int64_t entry = indptr[id]; entry < indptr[id + 1]; ++entry) {
      if (entry > indptr[id]) RC_ASSERT(input_indices[sources[entry - 1]] < input_indices[sources[entry]]);
      edges[{input_indices[id], input_indices[sources[entry]]}] = weights.empty() ? 0 : weights[entry];
      out_degrees[sources[entry]] += sources[entry] != id;
      self_loop_count += sources[entry] == id;
      directed_cut += find_part(sources[entry]) != find_part(id);
    }
  }
  const int directions_per_edge = spec.directed ? 1 : 2;
  RC_ASSERT(edges == compute_expected_edges(spec));
  RC_ASSERT(out_degrees == store.read_all<int32_t>(arrays::kOutDegrees));
  RC_ASSERT(manifest.self_loop_count == self_loop_count);
  RC_ASSERT(manifest.edge_count * directions_per_edge == std::ssize(edges) - self_loop_count);
  RC_ASSERT(manifest.cut_edge_count * directions_per_edge == directed_cut);
}

std::vector<float> read_dense_features(const Store& store) {
  const Manifest& manifest = store.manifest();
  if (manifest.feature_format == FeatureFormat::none) return {};
  if (manifest.feature_format == FeatureFormat::float16) {
    const auto halves = store.read_all<c10::Half>(arrays::kFeatures);
    return {halves.begin(), halves.end()};
  }
  auto values = store.read_all<float>(arrays::kFeatures);
  if (manifest.feature_format == FeatureFormat::float32) return values;
  const auto indptr = store.read_all<int64_t>(arrays::kFeatureIndptr);
  const auto columns = store.read_all<int32_t>(arrays::kFeatureColumns);
  std::vector<float> rows(manifest.node_count * manifest.feature_count);
  for (NodeId id = 0; id < manifest.node_count; ++id) {
    for (int64_t entry = indptr[id]; entry < indptr[id + 1]; ++entry) {
      rows[id * manifest.feature_count + columns[entry]] = values[entry];
    }
  }
  return rows;
}

void check_nodes(const Store& store, const GraphSpec& spec) {
  const auto input_indices = store.read_all<InputIndex>(arrays::kInputIndices);
  const auto classes = store.read_all<int32_t>(arrays::kLabels);
  const auto splits = store.read_all<Split>(arrays::kSplits);
  const auto positions = store.read_all<int32_t>(arrays::kSplitPositions);
  const std::vector<float> features = read_dense_features(store);
  const bool use_float16 = store.manifest().feature_format == FeatureFormat::float16;
  for (NodeId id = 0; id < spec.node_count; ++id) {
    const InputIndex input_index = input_indices[id];
    RC_ASSERT(classes[id] == spec.classes[input_index]);
    RC_ASSERT(splits[id] == spec.splits[input_index]);
    RC_ASSERT(positions[id] ==
              std::count(spec.splits.begin(), spec.splits.begin() + input_index, splits[id]));
    for (int64_t column = 0; column < spec.feature_dimension; ++column) {
      const float expected = spec.features[input_index * spec.feature_dimension + column];
      RC_ASSERT(features[id * spec.feature_dimension + column] ==
                (use_float16 ? float{c10::Half(expected)} : expected));
    }
  }
}

}  // namespace

TEST(RoundTrip, StoreMatchesInputDataset) {
  EXPECT_TRUE(rc::check([](uint64_t seed, bool directed, bool weighted, bool sparse, bool use_float16) {
    const GraphSpec spec = test::make_random_graph({.node_count = *rc::gen::inRange(1, 150),
                                                    .edge_count = *rc::gen::inRange(0, 600),
                                                    .feature_dimension = *rc::gen::element(0, 1, 7, 70),
                                                    .directed = directed,
                                                    .weighted = weighted,
                                                    .sparse = sparse,
                                                    .seed = seed});
    const int parts = *rc::gen::inRange<int>(0, std::min<int>(spec.node_count, 9)) + 1;
    const test::ScratchDirectory directory;
    partition(test::to_dataset(spec), directory / "store", {.parts = parts, .float16_features = use_float16});
    const Store store(directory / "store");
    RC_ASSERT(store.manifest().part_count() == parts);
    check_edges(store, spec);
    check_nodes(store, spec);
  }));
}

}  // namespace shardsage
