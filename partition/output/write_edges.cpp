#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/partition/output/array_hash.h>
#include <shardsage/partition/output/write_arrays.h>

#include <atomic>
#include <bit>

namespace shardsage {
namespace {

// Counts the edges whose source is in a different part than their destination. `sources` holds consecutive
// edges in store order, starting at index `first_edge`.
int64_t count_cut_edges(const Layout& layout, std::span<const int64_t> part_edge_starts, int64_t first_edge,
                        std::span<const NodeId> sources) {
  int64_t cut_count = 0;
  for (int64_t part = std::ranges::upper_bound(part_edge_starts, first_edge) - part_edge_starts.begin() - 1;
       !sources.empty(); ++part) {
    const int64_t count = std::min(part_edge_starts[part + 1] - first_edge, std::ssize(sources));
    const NodeId begin = layout.part_starts[part];
    const uint32_t size = layout.part_starts[part + 1] - begin;
    for (const NodeId source : sources.first(count))
      cut_count += static_cast<uint32_t>(source - begin) >= size;
    sources = sources.subspan(count);
    first_edge += count;
  }
  return cut_count;
}

void write_adjacency(StoreWriter& store, const Layout& layout, const RaggedRowWriter& rows,
                     const Adjacency& graph) {
  std::vector<int64_t> part_edge_starts;
  part_edge_starts.reserve(layout.part_starts.size());
  for (const int64_t id : layout.part_starts) part_edge_starts.push_back(rows.indptr()[id]);
  std::atomic<int64_t> directed_cut_count = 0;
  store.create_array(arrays::kIndptr).append(rows.indptr());
  store.create_array(arrays::kNeighbors)
      .append<NodeId>(graph.entry_count(), [&](int64_t first_edge, std::span<NodeId> out) {
        // `out` first receives input indices, which are converted in place.
        rows.gather_values<InputIndex>(graph.indices, first_edge, out);
        for (NodeId& source : out) source = layout.ids[source];
        directed_cut_count += count_cut_edges(layout, part_edge_starts, first_edge, out);
      });
  store.manifest().cut_edge_count = directed_cut_count / (graph.directed ? 1 : 2);
}

// Writes one row for each directed edge, from `values`, which has `dimension` elements per input edge.
template <class T>
uint64_t write_input_column(ArrayWriter array, const RaggedRowWriter& rows, const TypedAdjacency& graph,
                            std::span<const T> values, int64_t dimension) {
  std::atomic<uint64_t> hash = 0;
  array.append<T>(graph.entry_count() * dimension, [&](int64_t offset, std::span<T> out) {
    const int64_t first_entry = offset / dimension;
    std::vector<int64_t> edge_indices(ceil_div(offset + std::ssize(out), dimension) - first_entry);
    rows.gather_values<int64_t>(graph.edge_indices, first_entry, std::span(edge_indices));
    uint64_t chunk_hash = 0;
    auto edge_index = edge_indices.begin();
    int64_t column = offset % dimension;
    for (T& value : out) {
      const int64_t index = *edge_index * dimension + column;
      value = values[index];
      chunk_hash += RandomKey(index).derive(std::bit_cast<uint32_t>(value)).bits();
      if (++column < dimension) continue;
      column = 0;
      ++edge_index;
    }
    hash += chunk_hash;
  });
  return hash;
}

uint64_t write_edge_features(StoreWriter& store, const RaggedRowWriter& rows, const Dataset& dataset,
                             const TypedAdjacency& graph) {
  const int64_t dimension = dataset.edge_features.dimension;
  if (dimension == 0) return 0;
  const BigArray<float> values(dataset.edges.count * dimension);
  parallel_for(dataset.edges.count, ceil_div(1 << 16, dimension), [&](int64_t begin, int64_t end) {
    dataset.edge_features.read_dense(begin, values.subspan(begin * dimension, (end - begin) * dimension));
  });
  return write_input_column<float>(store.create_array(arrays::kEdgeFeatures), rows, graph, values, dimension);
}

uint64_t write_edge_labels(StoreWriter& store, const RaggedRowWriter& rows, const Labels& labels,
                           const TypedAdjacency& graph) {
  if (labels.kind == LabelKind::none) return 0;
  const ArrayWriter array = store.create_array(arrays::kEdgeLabels);
  return labels.kind == LabelKind::classes
             ? write_input_column<int32_t>(array, rows, graph, labels.classes, 1)
             : write_input_column<float>(array, rows, graph, labels.values, std::ssize(labels.names));
}

}  // namespace

std::string compute_structure_hash(const Manifest& manifest, const TypedAdjacency& graph) {
  if (graph.is_simple) return fmt::format("{:016x}", hash_arrays(graph.indptr, graph.indices));
  std::string types;
  for (const NodeTypeInfo& type : manifest.node_types)
    types += fmt::format("{:?} {}\n", type.name, type.node_count);
  for (const EdgeTypeInfo& type : manifest.edge_types)
    types +=
        fmt::format("{:?} {} {} {}\n", type.name, type.source_type, type.destination_type, type.is_event);
  return fmt::format("{:016x}",
                     hash_arrays(graph.indptr, graph.indices, graph.relation_indices, graph.times, types));
}

uint64_t write_edges(StoreWriter& store, const Layout& layout, const Dataset& dataset,
                     const TypedAdjacency& graph) {
  Manifest& manifest = store.manifest();
  const RaggedRowWriter rows(layout, graph.indptr);
  write_adjacency(store, layout, rows, graph);
  write_node_rows(store.create_array(arrays::kOutDegrees), layout, compute_out_degrees(graph, dataset));
  if (manifest.weighted) rows.write_values<float>(store.create_array(arrays::kWeights), graph.weights);
  manifest.structure_hash = compute_structure_hash(manifest, graph);
  uint64_t hash = hash_arrays(manifest.structure_hash, graph.weights);
  if (!graph.splits.empty()) {
    rows.write_values<Split>(store.create_array(arrays::kEdgeSplits), graph.splits);
    hash += hash_arrays(graph.splits);
  }
  if (graph.is_simple) return hash;
  if (graph.relations.size() > 1)
    rows.write_values<int16_t>(store.create_array(arrays::kEdgeRelations), graph.relation_indices);
  if (dataset.is_temporal()) rows.write_values<Time>(store.create_array(arrays::kEdgeTimes), graph.times);
  rows.write_values<int64_t>(store.create_array(arrays::kEdgeIndices), graph.edge_indices);
  return compute_checksum(std::array{hash, hash_arrays(graph.edge_indices),
                                     static_cast<uint64_t>(dataset.valid_from),
                                     write_edge_features(store, rows, dataset, graph),
                                     write_edge_labels(store, rows, dataset.edge_labels, graph)});
}

uint64_t write_negative_edges(StoreWriter& store, const Layout& layout, const Dataset& dataset) {
  uint64_t hash = 0;
  for (const auto& [array, edges] : {std::pair(arrays::kValidNegativeEdges, &dataset.valid_negative_edges),
                                     std::pair(arrays::kTestNegativeEdges, &dataset.test_negative_edges)}) {
    if (edges->sources.empty()) continue;
    std::vector<NodeId> pairs;
    pairs.reserve(2 * edges->sources.size());
    for (size_t i = 0; i < edges->sources.size(); ++i)
      pairs.insert(pairs.end(), {layout.ids.at(edges->sources[i]), layout.ids.at(edges->destinations.at(i))});
    store.create_array(array).append(pairs);
    hash += hash_arrays(array, edges->sources, edges->destinations);
  }
  return hash;
}

}  // namespace shardsage
