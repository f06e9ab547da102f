#pragma once

#include <shardsage/graph/rows.h>
#include <shardsage/sampler/batching/schedule.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/sampler.h>
#include <shardsage/tensor/id_map.h>

#include <optional>

namespace shardsage {

struct LoadStatistics {
  // Time spent sampling and gathering features, on any thread.
  double sampling_seconds = 0;
  // Time that Loader::next() was blocked on other ranks or on the prefetch thread.
  double waiting_seconds = 0;
  int64_t bytes_sent = 0;
  CacheStatistics cache;
};

// The exchange that fetches a batch's rows of a learnable embedding table and returns their gradients to the
// owners. Its tensors are on the table's device.
struct EmbeddingRoute {
  OwnerExchange owners;
  // owners.get_requested_rows() deduplicated, since several ranks may request the same row.
  UniqueIds local_rows;
};

// The blocks, features and targets are on the group's device.
struct Batch {
  // This rank's local batch, which may be empty.
  Examples examples;
  std::vector<Graph> blocks;
  // The ids of the first block's source nodes (DGL's input_nodes).
  at::Tensor inputs;
  Rows features;
  LoadStatistics cost;
  // Set instead of `features` if LoaderOptions::fetch_features is false. If a typed table has embeddings, it
  // is set as well, for the rows of embedding_types.
  std::optional<EmbeddingRoute> embedding_route;
  std::vector<int64_t> embedding_types;
};

// The rows of a table that a batch reads. It has an EmbeddingRoute for the others.
enum class FeatureFetching { all, constant, none };

// Collective. The batch of `sample`, without examples.
Batch make_batch(const Group& group, const Share& share, const ShardedTable& features, Sample sample,
                 const BlockRequirements& requirements, FeatureFetching fetching);

// The model's input for a batch with an embedding route. `embeddings` holds the rows that the route fetched.
Rows insert_embeddings(const Batch& batch, const at::Tensor& embeddings);

}  // namespace shardsage
