#pragma once

#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/sampler/features/sharded_table.h>
#include <shardsage/sampler/link/edge_split_options.h>
#include <shardsage/sampler/local_edges.h>
#include <shardsage/sampler/sampler_options.h>
#include <shardsage/sampler/shared_store.h>
#include <shardsage/tensor/csr.h>

namespace shardsage {

struct ShareOptions {
  // With EdgeWeights::sampling, edges of weight zero are removed.
  EdgeWeights weights = EdgeWeights::none;
  bool self_loops = true;
  // Whether to load Share::neighbor_input_indices, which LABOR sampling requires.
  bool neighbor_input_indices = false;
  // If set, the adjacency and the degrees include only training edges. Unless the store has an edge split,
  // this seeds a random 85/5/10 split in which both directions of an edge are in the same split.
  std::optional<uint64_t> edge_split_seed;
  EdgeSplitOptions edge_split;
  // Whether to load the edge indices, labels and splits that the store has. edge_split_seed implies it.
  bool edge_examples = false;
};

// The rows of the store's target table whose nodes this rank owns.
struct LocalTargets {
  // int32: the row in the table.
  at::Tensor indices;
  at::Tensor nodes;
  // Undefined if the examples have no time.
  at::Tensor times;
  // These three are like the members of Share.
  at::Tensor labels;
  at::Tensor splits;
  at::Tensor split_positions;
};

// The local partition: the nodes of a store that one rank owns, and their in-edges. Row i of each per-node
// tensor is node ownership.first_id + i.
struct Share : LocalEdges {
  // Collective.
  explicit Share(const SharedStore& store, const ShareOptions& options = {});

  // The local rows that are in `split`, in ascending order.
  at::Tensor find_split_rows(Split split) const;
  at::Tensor to_node_ids(const at::Tensor& rows) const { return rows.add(ownership.first_id); }

  // The int32 node type of each of `ids`, which may be remote, on their device.
  at::Tensor find_node_types(const at::Tensor& ids) const { return type_map.find_types(ids); }

  // Copies the arrays that sampling reads to a GPU. Sampling then runs on that GPU.
  void copy_to_device(at::Device device);
  int64_t count_device_bytes() const;
  at::Device get_sampling_device() const { return (device_copy ? *device_copy : *this).adjacency.device(); }

  Manifest manifest;
  Ownership ownership;
  NodeTypeMap type_map;
  EdgeWeights edge_weight_mode;

  // The edges that are not training edges. Set only with ShareOptions::edge_split_seed, which also loads
  // neighbor_input_indices.
  LocalEdges held_out;

  at::Tensor input_indices;
  // int32: the counter from which a node's random numbers are derived. It is the input index, except in a
  // graph with times, where later rows would shift that index.
  at::Tensor node_keys;
  // int32. Undefined if there is only one node type.
  at::Tensor node_types;
  // Undefined if no node has a time.
  at::Tensor node_times;
  // The degrees exclude self-loops.
  at::Tensor in_degrees;
  at::Tensor out_degrees;
  at::Tensor labels;
  at::Tensor splits;
  at::Tensor split_positions;

  // Its tensors are undefined if the store has no target table.
  LocalTargets targets;
  // The least time at which all edges are visible, or kNoTime if the edges have no times.
  Time end_time = kNoTime;

  // Set by copy_to_device().
  std::shared_ptr<const Share> device_copy;
};

// The int32 number of in-edges of each local node, without self-loops.
at::Tensor count_non_loop_in_edges(const Share& share);

// Collective. For several node types, the result is a typed table. A type without features has dimension
// zero.
ShardedTable load_features(const SharedStore& store);

// Collective. This rank's consecutive range of the negative edges that the input gives for `split`, as a
// matrix of (source id, destination id). It has no rows if the input gives none.
at::Tensor load_negative_edges(const SharedStore& store, Split split);

}  // namespace shardsage
