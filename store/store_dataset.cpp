#include <c10/util/Half.h>
#include <shardsage/store/store_dataset.h>

#include <algorithm>
#include <array>
#include <limits>
#include <memory>

namespace shardsage {
namespace {

// read_store() has verified all checksums, so small ranges are read directly from the array's file.
std::shared_ptr<const File> open_verified_array(const Store& store, std::string_view array) {
  return std::make_shared<const File>(File::open(get_array_path(store.directory(), array)));
}

template <class T>
void read_values(const File& file, int64_t begin, std::span<T> out) {
  file.read(begin * sizeof(T), std::as_writable_bytes(out));
}

// Moves row i of `stored_values` to row input_indices[i].
template <class T>
std::vector<T> to_input_order(std::span<const InputIndex> input_indices,
                              const std::vector<T>& stored_values) {
  const size_t row_length = stored_values.size() / input_indices.size();
  std::vector<T> values(stored_values.size());
  for (size_t row = 0; row < input_indices.size(); ++row)
    std::copy_n(stored_values.begin() + row * row_length, row_length,
                values.begin() + input_indices[row] * row_length);
  return values;
}

Labels to_input_order(std::span<const InputIndex> input_indices, Labels labels) {
  labels.classes = to_input_order(input_indices, labels.classes);
  labels.values = to_input_order(input_indices, labels.values);
  return labels;
}

// Empty if the store lacks `array`.
template <class T>
std::vector<T> read_optional_array(const Store& store, std::string_view array) {
  return store.manifest().arrays.contains(array) ? store.read_all<T>(array) : std::vector<T>();
}

// Indexed by NodeId.
using SharedInputIndices = std::shared_ptr<const std::vector<InputIndex>>;

EdgeList make_edge_list(const Store& store, const SharedInputIndices& input_indices) {
  const Manifest& manifest = store.manifest();
  const auto indptr = std::make_shared<const std::vector<int64_t>>(store.read_all<int64_t>(arrays::kIndptr));
  const auto sources = open_verified_array(store, arrays::kNeighbors);
  const auto weights = manifest.weighted ? open_verified_array(store, arrays::kWeights) : nullptr;
  const auto read = [=](int64_t begin, const EdgeRange& out) {
    read_values(*sources, begin, out.sources);
    if (!out.weights.empty()) read_values(*weights, begin, out.weights);
    int64_t id = std::ranges::upper_bound(*indptr, begin) - indptr->begin() - 1;
    for (int64_t i = 0; i < std::ssize(out.sources); ++i) {
      while ((*indptr)[id + 1] <= begin + i) ++id;
      out.sources[i] = (*input_indices)[out.sources[i]];
      out.destinations[i] = (*input_indices)[id];
    }
  };
  return {.count = manifest.directed_edge_count,
          .weighted = manifest.weighted,
          .read = read,
          .symmetric = !manifest.directed};
}

// Row i of the result is row rows[i] of `array`.
template <class T, class Index>
Features make_dense_features(const Store& store, std::string_view array, int64_t dimension,
                             std::vector<Index> rows) {
  const auto file = open_verified_array(store, array);
  const auto shared_rows = std::make_shared<const std::vector<Index>>(std::move(rows));
  return {.dimension = dimension, .read_dense = [=](int64_t index, std::span<float> out) {
            std::vector<T> row(dimension);
            for (; !out.empty(); out = out.subspan(dimension), ++index) {
              read_values<T>(*file, (*shared_rows)[index] * dimension, row);
              std::ranges::copy(row, out.begin());
            }
          }};
}

SparseMatrix read_sparse_matrix(const Store& store, int32_t node_type, std::span<const int32_t> rows) {
  const Manifest& manifest = store.manifest();
  const auto indptr = store.read_all<int64_t>(manifest.get_feature_array(arrays::kFeatureIndptr, node_type));
  const auto columns =
      store.read_all<int32_t>(manifest.get_feature_array(arrays::kFeatureColumns, node_type));
  const auto values = store.read_all<float>(manifest.get_feature_array(arrays::kFeatures, node_type));
  SparseMatrix matrix{{.indptr = {0}}};
  for (const int32_t row : rows) {
    matrix.indices.insert(matrix.indices.end(), columns.begin() + indptr[row],
                          columns.begin() + indptr[row + 1]);
    matrix.values.insert(matrix.values.end(), values.begin() + indptr[row], values.begin() + indptr[row + 1]);
    matrix.indptr.push_back(std::ssize(matrix.values));
  }
  return matrix;
}

Features make_features(const Store& store, int32_t node_type, std::span<const InputIndex> input_indices) {
  const NodeTypeInfo& type = store.manifest().node_types[node_type];
  if (type.feature_format == FeatureFormat::none) return {};
  std::vector<int32_t> rows(type.node_count);
  for (int32_t row = 0; const InputIndex node : input_indices) {
    if (const int64_t index = node - type.first_input_index; index >= 0 && index < type.node_count)
      rows[index] = row++;
  }
  if (type.feature_format == FeatureFormat::sparse)
    return {.dimension = type.feature_count, .sparse = read_sparse_matrix(store, node_type, rows)};
  const std::string array = store.manifest().get_feature_array(arrays::kFeatures, node_type);
  return type.feature_format == FeatureFormat::float16
             ? make_dense_features<c10::Half>(store, array, type.feature_count, std::move(rows))
             : make_dense_features<float>(store, array, type.feature_count, std::move(rows));
}

void add_node_types(const Store& store, std::span<const InputIndex> input_indices, Dataset& dataset) {
  const Manifest& manifest = store.manifest();
  if (manifest.node_types.size() == 1 && !manifest.is_typed()) {
    dataset.features = make_features(store, 0, input_indices);
    dataset.has_integer_ids = manifest.node_types[0].has_integer_ids;
    return;
  }
  for (int32_t index = 0; const NodeTypeInfo& type : manifest.node_types)
    dataset.node_types.push_back(
        {type.name, type.node_count, make_features(store, index++, input_indices), type.has_integer_ids});
}

template <class T>
std::vector<T> gather_entries(const std::vector<T>& values, std::span<const int64_t> entries,
                              int64_t row_length = 1) {
  std::vector<T> rows(values.empty() ? 0 : entries.size() * row_length);
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i] = values[entries[i / row_length] * row_length + i % row_length];
  return rows;
}

// Replaces dataset.edges, which lists the directed edges in store order, by the input's edges at their input
// edge indices, and adds the edge columns.
void restore_input_edges(const Store& store, Dataset& dataset) {
  const Manifest& manifest = store.manifest();
  const auto edge_indices = store.read_all<int64_t>(arrays::kEdgeIndices);
  const auto relations = read_optional_array<int16_t>(store, arrays::kEdgeRelations);
  const auto times = read_optional_array<Time>(store, arrays::kEdgeTimes);
  const auto get_relation = [&](int64_t entry) {
    return manifest.relations[relations.empty() ? 0 : relations[entry]];
  };
  const int64_t edge_count = edge_indices.empty() ? 0 : std::ranges::max(edge_indices) + 1;
  constexpr int64_t kMerged = -1;
  std::vector<int64_t> entries(edge_count, kMerged);
  if (!times.empty()) dataset.edge_times.assign(edge_count, std::numeric_limits<Time>::max());
  for (int64_t entry = 0; entry < std::ssize(edge_indices); ++entry) {
    const int64_t edge = edge_indices[entry];
    if (!get_relation(entry).is_reverse) entries[edge] = entry;
    // Each direction's time includes its source node's time, so the earlier one reproduces both.
    if (!times.empty()) dataset.edge_times[edge] = std::min(dataset.edge_times[edge], times[entry]);
  }

  const auto weights = read_optional_array<float>(store, arrays::kWeights);
  const auto edge_weights = std::make_shared<std::vector<float>>(weights.empty() ? 0 : edge_count);
  // The index of a merged duplicate is filled with a copy of the first edge that is not an event. The copy
  // has the weight 0, and is merged again.
  int64_t first_mergeable_edge = kMerged;
  for (int64_t edge = 0; edge < edge_count; ++edge) {
    if (entries[edge] == kMerged) {
      entries[edge] = entries.at(first_mergeable_edge);
      if (!times.empty()) dataset.edge_times[edge] = dataset.edge_times[first_mergeable_edge];
    } else if (!weights.empty()) {
      (*edge_weights)[edge] = weights[entries[edge]];
    }
    const int32_t edge_type = get_relation(entries[edge]).edge_type;
    dataset.edge_type_indices.push_back(edge_type);
    if (first_mergeable_edge == kMerged && !manifest.edge_types[edge_type].is_event)
      first_mergeable_edge = edge;
  }

  std::vector<InputIndex> sources(dataset.edges.count);
  std::vector<InputIndex> destinations(dataset.edges.count);
  dataset.edges.read(0, {sources, destinations});
  const auto endpoints = std::make_shared<const std::array<std::vector<InputIndex>, 2>>(
      std::array{gather_entries(sources, entries), gather_entries(destinations, entries)});
  dataset.edges = {.count = edge_count,
                   .weighted = manifest.weighted,
                   .read = [endpoints, edge_weights](int64_t begin, const EdgeRange& out) {
                     std::copy_n((*endpoints)[0].begin() + begin, out.sources.size(), out.sources.begin());
                     std::copy_n((*endpoints)[1].begin() + begin, out.destinations.size(),
                                 out.destinations.begin());
                     if (!out.weights.empty())
                       std::copy_n(edge_weights->begin() + begin, out.weights.size(), out.weights.begin());
                   }};
  dataset.edge_splits = gather_entries(dataset.edge_splits, entries);
  Labels& labels = dataset.edge_labels = store.read_labels(arrays::kEdgeLabels, manifest.edge_examples);
  labels.classes = gather_entries(labels.classes, entries);
  labels.values = gather_entries(labels.values, entries, std::ssize(labels.names));
  if (manifest.edge_feature_count > 0)
    dataset.edge_features = make_dense_features<float>(store, arrays::kEdgeFeatures,
                                                       manifest.edge_feature_count, std::move(entries));
}

Targets read_targets(const Store& store, std::span<const InputIndex> input_indices) {
  if (!store.manifest().arrays.contains(arrays::kTargetIndptr)) return {};
  const auto indptr = store.read_all<int64_t>(arrays::kTargetIndptr);
  const auto target_indices = store.read_all<InputIndex>(arrays::kTargetIndices);
  std::vector<InputIndex> nodes;
  for (size_t id = 0; id < input_indices.size(); ++id) nodes.resize(indptr[id + 1], input_indices[id]);
  return {.nodes = to_input_order(target_indices, nodes),
          .times = to_input_order(target_indices, read_optional_array<Time>(store, arrays::kTargetTimes)),
          .labels = to_input_order(target_indices,
                                   store.read_labels(arrays::kTargetLabels, store.manifest().targets)),
          .splits = to_input_order(target_indices, store.read_all<Split>(arrays::kTargetSplits))};
}

NegativeEdges read_negative_edges(const Store& store, std::string_view array,
                                  std::span<const InputIndex> input_indices) {
  const auto pairs = read_optional_array<NodeId>(store, array);
  NegativeEdges edges;
  for (size_t i = 0; i < pairs.size(); ++i)
    (i % 2 == 0 ? edges.sources : edges.destinations).push_back(input_indices[pairs[i]]);
  return edges;
}

}  // namespace

Dataset read_store(const Store& store) {
  store.verify();
  const Manifest& manifest = store.manifest();
  const auto input_indices =
      std::make_shared<const std::vector<InputIndex>>(store.read_all<InputIndex>(arrays::kInputIndices));
  Dataset dataset{
      .node_count = manifest.node_count,
      .directed = manifest.directed,
      .edges = make_edge_list(store, input_indices),
      .labels = to_input_order(*input_indices, store.read_labels()),
      .splits = to_input_order(*input_indices, store.read_all<Split>(arrays::kSplits)),
      .names = store.read_names(),
      .edge_splits = read_optional_array<Split>(store, arrays::kEdgeSplits),
      .node_times = to_input_order(*input_indices, read_optional_array<Time>(store, arrays::kNodeTimes)),
      .valid_from = manifest.valid_from,
      .targets = read_targets(store, *input_indices),
      .valid_negative_edges = read_negative_edges(store, arrays::kValidNegativeEdges, *input_indices),
      .test_negative_edges = read_negative_edges(store, arrays::kTestNegativeEdges, *input_indices),
      .encoding = manifest.encoding,
      .notes = manifest.notes};
  add_node_types(store, *input_indices, dataset);
  for (const EdgeTypeInfo& type : manifest.edge_types)
    dataset.edge_types.push_back({type.name, type.source_type, type.destination_type, type.is_event});
  if (manifest.arrays.contains(arrays::kEdgeIndices)) restore_input_edges(store, dataset);
  return dataset;
}

}  // namespace shardsage
