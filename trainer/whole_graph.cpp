#include <ATen/ops/from_blob.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/store_input.h>
#include <shardsage/partition/output/feature_format.h>
#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/store/adjacency.h>
#include <shardsage/store/store_dataset.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/whole_graph.h>

namespace shardsage {
namespace {

Graph build_whole_graph(const Dataset& dataset) {
  const auto adjacency =
      std::make_shared<Adjacency>(build_adjacency(dataset.node_count, dataset.edges, dataset.directed));
  require(adjacency->entry_count() <= kMaxNodes,
          "the graph has {} directed edges, but a Graph holds at most {}: use train()",
          adjacency->entry_count(), kMaxNodes);
  const auto view_as_tensor = [&](void* values, at::ScalarType type) {
    return at::from_blob(values, {adjacency->entry_count()}, [adjacency](void*) {}, type);
  };
  Graph graph(Graph::Kind::homogeneous,
              {to_tensor(adjacency->indptr), view_as_tensor(adjacency->indices.data(), at::kInt)},
              dataset.node_count);
  if (dataset.edges.weighted)
    graph.edata().set("weight", view_as_tensor(adjacency->weights.data(), at::kFloat));
  return graph;
}

Ragged convert_to_ragged(const Features& features, int64_t node_count) {
  const SparseMatrix& sparse = features.sparse;
  if (features.is_sparse())
    return {to_tensor(sparse.indptr), {to_tensor(sparse.indices), to_tensor(sparse.values)}};
  const int64_t dimension = features.dimension;
  const at::Tensor dense = allocate_unpooled({node_count, dimension});
  parallel_for(node_count, ceil_div(1 << 16, dimension), [&](int64_t begin, int64_t end) {
    features.read_dense(begin, as_span<float>(dense).subspan(begin * dimension, (end - begin) * dimension));
  });
  return {{}, {dense}};
}

Rows normalize_to_rows(const Features& features, int64_t node_count, const Normalization& normalization) {
  const Ownership ownership({0, node_count}, Group());
  const ShardedTable table = normalize(
      {ownership, convert_to_ragged(features, node_count), features.dimension}, ownership, normalization);
  return table.is_sparse() ? table.select_local_rows(make_range(0, node_count))
                           : table.local_rows().values[0];
}

}  // namespace

WholeGraph load_whole_graph(const InputOptions& input, const Normalization& normalization) {
  const std::optional<Store> store = open_input_store(input);
  Dataset dataset = store ? read_store(*store) : read_dataset(input);
  const int64_t node_count = dataset.node_count;
  require(node_count > 0, "the graph has no nodes");
  const auto find_split_nodes = [&splits = dataset.splits](Split split) {
    return find_positions(splits.size(), [&](int64_t i) { return splits[i] == split; }).to(at::kLong);
  };
  const Labels& labels = dataset.labels;
  WholeGraph whole{.graph = build_whole_graph(dataset),
                   .classes = std::ssize(labels.names),
                   .train = find_split_nodes(Split::train),
                   .valid = find_split_nodes(Split::valid),
                   .test = find_split_nodes(Split::test)};
  if (labels.kind == LabelKind::classes) {
    whole.labels = to_tensor(labels.classes).to(at::kLong);
  } else if (labels.kind != LabelKind::none) {
    whole.labels = to_tensor(labels.values).view({node_count, -1});
  }
  if (dataset.features.dimension > 0)
    whole.features = normalize_to_rows(choose_feature_format(std::move(dataset.features), node_count),
                                       node_count, normalization);
  return whole;
}

}  // namespace shardsage
