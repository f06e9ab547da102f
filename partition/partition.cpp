#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/base/groups.h>
#include <shardsage/partition/constraints.h>
#include <shardsage/partition/multilevel.h>
#include <shardsage/partition/output/feature_format.h>
#include <shardsage/partition/output/report.h>
#include <shardsage/partition/output/write_arrays.h>
#include <shardsage/partition/partition.h>
#include <shardsage/store/graph_description.h>

#include <optional>

namespace shardsage {
namespace {

Layout compute_layout(const Manifest& manifest, const Dataset& dataset, const TypedAdjacency& graph,
                      int part_count) {
  // A single part is clustered only for the locality of neighbors' feature rows.
  if (part_count == 1 && manifest.feature_count == 0)
    return {{0, dataset.node_count}, make_identity_order<InputIndex>(dataset.node_count)};
  // The partitioner requires a symmetric graph without parallel edges.
  std::optional<Adjacency> symmetrized;
  if ((graph.directed || !graph.is_simple) && part_count > 1) {
    EdgeList edges = dataset.edges;
    edges.weighted = false;
    symmetrized = build_adjacency(dataset.node_count, edges, false);
  }
  const Adjacency& symmetric = symmetrized ? *symmetrized : static_cast<const Adjacency&>(graph);
  const VertexWeights vertex_weights =
      compute_vertex_weights(manifest, dataset, graph, /*balances_types=*/part_count > 1);
  const WeightedGraph weighted_graph = WeightedGraph::from_adjacency(symmetric, vertex_weights);
  const Partitioning partitioning = partition_multilevel(weighted_graph, {.part_count = part_count});
  return Layout::from_parts(manifest, partitioning.parts, part_count, partitioning.order);
}

void require_same_nodes(const Store& reused_store, const Dataset& dataset) {
  require(reused_store.manifest().node_count == dataset.node_count,
          "cannot reuse the parts of {}: it has {} nodes, but the input has {}",
          reused_store.directory().string(), reused_store.manifest().node_count, dataset.node_count);
  const NodeNames names = reused_store.read_names();
  require(names.indptr == dataset.names.indptr && names.bytes == dataset.names.bytes,
          "cannot reuse the parts of {}: its node ids differ from the input's, in value or in order",
          reused_store.directory().string());
}

Layout read_layout(const Store& reused_store, const Manifest& input, const TypedAdjacency& graph) {
  const Manifest& manifest = reused_store.manifest();
  require(manifest.structure_hash == compute_structure_hash(input, graph),
          "cannot reuse the parts of {}: its {} edges differ from the input's {} edges",
          reused_store.directory().string(), manifest.edge_count, graph.count_edges());
  return {manifest.part_starts, reused_store.read_all<InputIndex>(arrays::kInputIndices)};
}

void choose_feature_formats(Dataset& dataset) {
  dataset.features = choose_feature_format(std::move(dataset.features), dataset.node_count);
  for (NodeType& type : dataset.node_types)
    type.features = choose_feature_format(std::move(type.features), type.node_count);
}

}  // namespace

PartitionReport partition(Dataset dataset, const Path& directory, const PartitionOptions& options) {
  StoreWriter store(directory, options.overwrite);
  PartitionReport report = partition_into(store, std::move(dataset), options);
  store.commit();
  return report;
}

PartitionReport partition_into(StoreWriter& store, Dataset dataset, const PartitionOptions& options) {
  std::optional<Store> reused_store;
  if (options.reuse.empty()) {
    require(dataset.node_count > 0, "the graph has no nodes");
    require(options.parts >= 1 && options.parts <= dataset.node_count,
            "cannot create {} parts from {} nodes: the part count must be between 1 and {}", options.parts,
            dataset.node_count, dataset.node_count);
  } else {
    require_same_nodes(reused_store.emplace(options.reuse), dataset);
  }
  Manifest& manifest = store.manifest();
  manifest.encoding = dataset.encoding;
  manifest.notes = dataset.notes;
  dataset.splits.resize(dataset.node_count);
  dataset.targets.splits.resize(dataset.targets.nodes.size());
  choose_feature_formats(dataset);

  // The edge list and then the adjacency are freed as early as possible, to leave memory for the features.
  std::optional<TypedAdjacency> graph = build_typed_adjacency(dataset);
  describe_graph(dataset, *graph, manifest);
  const Layout layout = reused_store ? read_layout(*reused_store, manifest, *graph)
                                     : compute_layout(manifest, dataset, *graph, options.parts);
  dataset.edges.read = nullptr;
  const uint64_t edges_hash = write_edges(store, layout, dataset, *graph);
  const uint64_t examples_hash =
      write_targets(store, layout, dataset.targets) + write_negative_edges(store, layout, dataset);
  manifest.version = graph->is_simple && examples_hash == 0 ? 1 : kStoreVersion;
  graph.reset();
  dataset.edge_features = {};
  const std::array hashes = {edges_hash, write_nodes(store, layout, dataset) + examples_hash,
                             write_features(store, layout, dataset, options.float16_features)};
  manifest.fingerprint = fmt::format("{:016x}", compute_checksum(hashes));
  store.close();
  return {manifest, describe_parts(Store(store.get_temporary_path()))};
}

}  // namespace shardsage
