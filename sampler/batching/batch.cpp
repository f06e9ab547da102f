#include <shardsage/graph/block.h>
#include <shardsage/sampler/batching/batch.h>
#include <shardsage/tensor/gather.h>

namespace shardsage {
namespace {

// Caches the values that layers would otherwise read from the device during the step.
void read_layer_sizes(const Batch& batch, const BlockRequirements& requirements) {
  if (batch.features.is_sparse()) batch.features.slice_first(batch.blocks[0].num_dst());
  for (const Graph& block : batch.blocks) {
    if (requirements.degree_order) block.sort_by_in_degree();
    if (requirements.destination_type_count > 0)
      group_destinations_by_type(block, requirements.destination_type_count);
  }
}

EmbeddingRoute route_embeddings(const Group& group, const Ownership& ownership, const at::Tensor& ids,
                                bool are_ids_unique) {
  OwnerExchange owners(group, ownership, ids);
  UniqueIds local_rows = group.size() == 1 && are_ids_unique
                             ? UniqueIds{owners.get_requested_rows()}
                             : unique_with_inverse(owners.get_requested_rows());
  return {std::move(owners), std::move(local_rows)};
}

}  // namespace

Batch make_batch(const Group& group, const Share& share, const ShardedTable& features, Sample sample,
                 const BlockRequirements& requirements, FeatureFetching fetching) {
  const at::Device device = group.device();
  Batch batch{.blocks = std::move(sample.blocks), .inputs = sample.inputs};
  for (Graph& block : batch.blocks) block = block.to(device);
  // A node is one source for each of its times, and one seed for each of its targets.
  bool are_ids_unique =
      requirements.unique_sources && !sample.input_times.defined() && !share.targets.nodes.defined();
  // The rows of a typed table are projected before they are aggregated, and embedding rows are exchanged.
  UniqueIds nodes{sample.inputs};
  if (features.is_typed() && fetching != FeatureFetching::none && !are_ids_unique &&
      (requirements.unique_sources || features.has_embeddings())) {
    nodes = unique_with_inverse(sample.inputs);
    are_ids_unique = true;
  }

  ShardedTable::ConstantRows fetched;
  if (fetching == FeatureFetching::none) {
    fetched.embedding_ids = to_device(sample.inputs, features.device());
  } else if (fetching == FeatureFetching::constant) {
    fetched = features.fetch_constant_rows(group, nodes.ids, &batch.cost.cache);
  } else {
    fetched.rows = features.fetch(group, nodes.ids, &batch.cost.cache);
  }
  if (fetched.rows.defined()) batch.features = features.transfer_rows(fetched.rows, device);
  if (nodes.inverse.defined())
    batch.features = Rows::typed(batch.features.parts(),
                                 gather_rows(batch.features.index(), to_device(nodes.inverse, device)));
  if (fetched.embedding_ids.defined())
    batch.embedding_route = route_embeddings(group, share.ownership, fetched.embedding_ids, are_ids_unique);
  batch.embedding_types = std::move(fetched.embedding_types);
  if (!device.is_cpu()) read_layer_sizes(batch, requirements);
  return batch;
}

Rows insert_embeddings(const Batch& batch, const at::Tensor& embeddings) {
  if (!batch.features.defined()) return embeddings;
  std::vector<Rows> parts = batch.features.parts();
  std::vector<int64_t> row_counts;
  row_counts.reserve(batch.embedding_types.size());
  for (const int64_t type : batch.embedding_types) row_counts.push_back(parts[type].size());
  const std::vector<at::Tensor> chunks = embeddings.split_with_sizes(row_counts);
  for (size_t i = 0; i < chunks.size(); ++i) parts[batch.embedding_types[i]] = chunks[i];
  return Rows::typed(std::move(parts), batch.features.index());
}

}  // namespace shardsage
