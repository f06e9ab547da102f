// A graph given as a set of arrays: the common intermediate form of the native, .npz and OGB layouts.
#pragma once

#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/arrays/edge_columns.h>
#include <shardsage/ingest/ingest.h>

namespace shardsage::ingest {

struct ArrayGraph {
  // A description for messages, such as "arrays in data/cora".
  std::string layout;
  // Set if the layout declares the node count explicitly.
  std::optional<int64_t> node_count;
  std::optional<NpyArray> edges;
  // True if each row of `edges` is an edge, which disambiguates the shape (2, 2).
  bool edges_in_pairs = false;
  std::optional<NpyArray> weights;
  std::optional<FeatureMatrix> features;
  std::optional<NpyArray> labels;
  std::optional<NpyArray> node_names;
  std::optional<NpyArray> class_names;
  std::map<Split, NpyArray> splits;
  std::map<Split, NpyArray> edge_splits;
  std::map<Split, NpyArray> negative_edges;
  // Replaces `labels`. See read_json_label_array().
  std::optional<ByteSource> json_labels;
  std::optional<NpyArray> node_times;
  std::optional<EdgeColumnArrays> edge_columns;
};

// Whether the node ids in `endpoints` are small enough to be used directly as row indices.
bool are_ids_row_indices(const NpyArray& endpoints);

// Validates that the arrays are mutually consistent, and builds the Dataset.
Dataset assemble_dataset(ArrayGraph graph, const InputOptions& options);

}  // namespace shardsage::ingest
