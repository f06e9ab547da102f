#include <shardsage/base/error.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/sampler/edge_filter.h>
#include <shardsage/sampler/link/edge_split.h>
#include <shardsage/sampler/share.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

namespace shardsage {
namespace {

auto list_sampling_arrays(auto& share) {
  return std::array{
      &share.adjacency.indptr, &share.adjacency.indices, &share.weights,      &share.neighbor_input_indices,
      &share.relations,        &share.edge_times,        &share.edge_indices, &share.edge_features,
      &share.node_keys,        &share.in_degrees,        &share.out_degrees};
}

struct LocalSegments {
  // Relative to `first`, the store index of the local partition's first entry.
  at::Tensor indptr;
  int64_t first;
  int64_t count;
};

LocalSegments read_local_segments(const SharedStore& store, std::string_view array,
                                  const Ownership& ownership) {
  const at::Tensor indptr = store.read(array, ownership.first_id, {ownership.node_count + 1}, at::kLong);
  const auto offset = as_span<const int64_t>(indptr);
  const LocalSegments segments{indptr, offset.front(), offset.back() - offset.front()};
  indptr.sub_(segments.first);
  return segments;
}

// Reads a range of rows of the store's arrays.
struct RowReader {
  const SharedStore& store;
  int64_t first;
  int64_t count;

  // Returns an undefined tensor if the store lacks `array`.
  at::Tensor read_if_present(std::string_view array, at::ScalarType type) const {
    return store.manifest().arrays.contains(array) ? read(array, type) : at::Tensor();
  }
  at::Tensor read(std::string_view array, at::ScalarType type) const {
    return store.read(array, first, {count}, type);
  }
  at::Tensor read_matrix(std::string_view array, int64_t column_count, at::ScalarType type) const {
    return store.read(array, first, {count, column_count}, type);
  }
  at::Tensor read_labels(std::string_view array, LabelKind kind,
                         const std::vector<std::string>& names) const {
    if (kind == LabelKind::none) return {};
    return kind == LabelKind::classes ? read(array, at::kInt)
                                      : read_matrix(array, std::ssize(names), at::kFloat);
  }
};

void read_edge_columns(const RowReader& reader, const ShareOptions& options, LocalEdges& edges) {
  const Manifest& manifest = reader.store.manifest();
  edges.relations = reader.read_if_present(arrays::kEdgeRelations, at::kShort);
  edges.edge_times = reader.read_if_present(arrays::kEdgeTimes, at::kLong);
  if (manifest.edge_feature_count > 0)
    edges.edge_features = reader.read_matrix(arrays::kEdgeFeatures, manifest.edge_feature_count, at::kFloat);
  if (!options.edge_examples && !options.edge_split_seed) return;
  edges.edge_indices = reader.read_if_present(arrays::kEdgeIndices, at::kLong);
  edges.edge_labels = reader.read_labels(arrays::kEdgeLabels, manifest.edge_examples.label_kind,
                                         manifest.edge_examples.label_names);
  edges.edge_splits = reader.read_if_present(arrays::kEdgeSplits, at::kByte);
}

LocalTargets read_targets(const SharedStore& store, const Ownership& ownership) {
  if (!store.manifest().arrays.contains(arrays::kTargetIndptr)) return {};
  const ExampleInfo& info = store.manifest().targets;
  const LocalSegments segments = read_local_segments(store, arrays::kTargetIndptr, ownership);
  const RowReader reader{store, segments.first, segments.count};
  return {.indices = reader.read(arrays::kTargetIndices, at::kInt),
          .nodes = expand_indptr(segments.indptr, segments.count).add_(ownership.first_id),
          .times = reader.read_if_present(arrays::kTargetTimes, at::kLong),
          .labels = reader.read_labels(arrays::kTargetLabels, info.label_kind, info.label_names),
          .splits = reader.read(arrays::kTargetSplits, at::kByte),
          .split_positions = reader.read(arrays::kTargetSplitPositions, at::kInt)};
}

ShardedTable read_type_features(const SharedStore& store, int32_t type, const Ownership& node_ownership) {
  const Manifest& manifest = store.manifest();
  std::vector<int64_t> starts = node_ownership.starts;
  for (int64_t& start : starts) start = manifest.count_type_nodes_before(type, start);
  const Ownership ownership(std::move(starts), node_ownership.rank);
  const auto get_array = [&](std::string_view array) { return manifest.get_feature_array(array, type); };
  const NodeTypeInfo& info = manifest.node_types[type];
  Ragged rows;
  if (info.feature_format == FeatureFormat::none) {
    rows.values = {allocate_pooled({ownership.node_count, 0})};
  } else if (info.feature_format == FeatureFormat::sparse) {
    const LocalSegments segments = read_local_segments(store, get_array(arrays::kFeatureIndptr), ownership);
    const RowReader reader{store, segments.first, segments.count};
    rows = {segments.indptr,
            {reader.read(get_array(arrays::kFeatureColumns), at::kInt),
             reader.read(get_array(arrays::kFeatures), at::kFloat)}};
  } else {
    rows.values = {store.read(get_array(arrays::kFeatures), ownership.first_id,
                              {ownership.node_count, info.feature_count},
                              info.feature_format == FeatureFormat::float16 ? at::kHalf : at::kFloat)};
  }
  return {ownership, rows, info.feature_count};
}

at::Tensor fetch_neighbor_input_indices(const Group& group, const Share& share) {
  at::Tensor input_indices = allocate_unpooled(share.adjacency.indices.sizes(), at::kInt);
  for_each_chunk(group, input_indices.numel(), kEdgesPerExchange, [&](int64_t begin, int64_t end) {
    input_indices.slice(0, begin, end)
        .copy_(fetch_values(group, share, share.input_indices, share.adjacency.indices.slice(0, begin, end)));
  });
  return input_indices;
}

}  // namespace

at::Tensor count_non_loop_in_edges(const Share& share) {
  const auto indptr = as_span<const int64_t>(share.adjacency.indptr);
  const auto neighbors = as_span<const NodeId>(share.adjacency.indices).begin();
  return tabulate<int32_t>(share.ownership.node_count, [&](int64_t row) {
    return indptr[row + 1] - indptr[row] -
           std::count(neighbors + indptr[row], neighbors + indptr[row + 1], share.ownership.first_id + row);
  });
}

Share::Share(const SharedStore& store, const ShareOptions& options)
    : manifest(store.manifest()),
      ownership(manifest.part_starts, store.group()),
      type_map(manifest),
      edge_weight_mode(options.weights) {
  const RowReader nodes{store, ownership.first_id, ownership.node_count};
  const LocalSegments edges = read_local_segments(store, arrays::kIndptr, ownership);
  adjacency = {edges.indptr, store.read(arrays::kNeighbors, edges.first, {edges.count}, at::kInt)};
  read_edge_columns({store, edges.first, edges.count}, options, *this);
  if (edge_weight_mode != EdgeWeights::none) {
    require(manifest.weighted,
            "{} requires edge weights, but the graph has none: add weights.npy, or name the column with {}",
            "edge-weights"_option, "weight-column"_option);
    weights = store.read(arrays::kWeights, edges.first, {edges.count}, at::kFloat);
  }
  const bool sampling = edge_weight_mode == EdgeWeights::sampling;
  if (sampling && edges.count > 0) {
    const auto min_weight = weights.min().item<float>();
    require(min_weight >= 0, "{} requires non-negative edge weights, but the minimum weight is {}",
            "edge-weights"_option.with_value("sampling"), min_weight);
  }
  input_indices = nodes.read(arrays::kInputIndices, at::kInt);
  node_keys = manifest.is_temporal() ? nodes.read(arrays::kNodeKeys, at::kInt) : input_indices;
  if (manifest.node_types.size() > 1)
    node_types = find_node_types(make_range(ownership.first_id, ownership.node_count));
  node_times = nodes.read_if_present(arrays::kNodeTimes, at::kLong);
  if (manifest.is_temporal()) end_time = manifest.max_time + 1;
  out_degrees = nodes.read(arrays::kOutDegrees, at::kInt);
  if (options.neighbor_input_indices || options.edge_split_seed)
    neighbor_input_indices = fetch_neighbor_input_indices(store.group(), *this);
  if (options.edge_split_seed)
    hold_out_edges(store.group(), *this, *options.edge_split_seed, options.edge_split);
  const bool remove_self_loops = !options.self_loops && manifest.self_loop_count > 0;
  if (remove_self_loops || sampling) {
    remove_edges_if(*this, [&, source = as_span<const NodeId>(adjacency.indices),
                            weight = as_span<const float>(weights)](int64_t row, int64_t edge) {
      return (remove_self_loops && source[edge] == ownership.first_id + row) ||
             (sampling && weight[edge] == 0);
    });
  }

  in_degrees = manifest.directed || sampling ? count_non_loop_in_edges(*this) : out_degrees;
  splits = nodes.read(arrays::kSplits, at::kByte);
  split_positions = nodes.read(arrays::kSplitPositions, at::kInt);
  labels = nodes.read_labels(arrays::kLabels, manifest.label_kind, manifest.label_names);
  targets = read_targets(store, ownership);
}

at::Tensor Share::find_split_rows(Split split) const {
  return find_positions(ownership.node_count,
                        [split, node_splits = as_span<const uint8_t>(splits)](int64_t row) {
                          return static_cast<Split>(node_splits[row]) == split;
                        });
}

void Share::copy_to_device(at::Device device) {
  Share copy = *this;
  for (at::Tensor* array : list_sampling_arrays(copy)) {
    if (array->defined()) *array = array->to(device);
  }
  device_copy = std::make_shared<Share>(std::move(copy));
}

int64_t Share::count_device_bytes() const {
  int64_t bytes = 0;
  for (const at::Tensor* array : list_sampling_arrays(*this)) bytes += array->defined() ? array->nbytes() : 0;
  return bytes;
}

ShardedTable load_features(const SharedStore& store) {
  const Manifest& manifest = store.manifest();
  const Ownership ownership(manifest.part_starts, store.group());
  if (manifest.node_types.size() == 1) return read_type_features(store, 0, ownership);
  std::vector<ShardedTable> type_tables;
  type_tables.reserve(manifest.node_types.size());
  for (int32_t type = 0; type < std::ssize(manifest.node_types); ++type)
    type_tables.push_back(read_type_features(store, type, ownership));
  return {ownership, NodeTypeMap(manifest), std::move(type_tables)};
}

at::Tensor load_negative_edges(const SharedStore& store, Split split) {
  const Manifest& manifest = store.manifest();
  const bool is_valid = split == Split::valid;
  const int64_t count = is_valid ? manifest.valid_negative_edge_count : manifest.test_negative_edge_count;
  if (count == 0) return allocate_pooled({0, 2}, at::kInt);
  const Group& group = store.group();
  const int64_t begin = count * group.rank() / group.size();
  return store.read(is_valid ? arrays::kValidNegativeEdges : arrays::kTestNegativeEdges, begin,
                    {count * (group.rank() + 1) / group.size() - begin, 2}, at::kInt);
}

}  // namespace shardsage
