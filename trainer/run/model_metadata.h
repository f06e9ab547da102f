#pragma once

#include <shardsage/sampler/features/normalize.h>
#include <shardsage/store/manifest.h>
#include <shardsage/trainer/model_factory.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

// A regression model's output is (label - shift) / scale. With LabelTransform::log, the label's logarithm
// replaces the label.
struct LabelScaling {
  std::vector<double> shift;
  std::vector<double> scale;

  at::Tensor to_outputs(const at::Tensor& labels) const;
  at::Tensor to_labels(const at::Tensor& outputs) const;
};

// Everything that a model or checkpoint file contains besides its tensors.
struct ModelMetadata {
  TrainOptions options;
  StackShape shape;
  // Whether a ModelFactory created the model.
  bool custom = false;
  // Whether `embedding_types` has any element.
  bool has_node_embeddings = false;
  Normalization normalization;
  LabelScaling label_scaling;
  LabelKind label_kind = LabelKind::none;
  std::vector<std::string> label_names;
  nlohmann::json encoding;
  // The path of the training store: absolute, or relative to the run directory.
  std::string store;
  // Copied from the training store's Manifest.
  std::string fingerprint;
  std::string structure_hash;
  // Whether the input supplied the edge split, as opposed to a random one.
  bool edge_split_given = false;
  bool directed = false;

  // Format version 1 lacks the fields below, which then keep their defaults.

  // See compute_run_id().
  std::string run_id;
  // The checksum of the node embeddings file that belongs to this model or checkpoint.
  std::string embeddings_checksum;
  // Whether the store held its features as float16.
  bool float16_features = false;
  // Copied from the training store's Manifest. Both are empty in a model that predates types.
  std::vector<NodeTypeInfo> node_types;
  std::vector<EdgeTypeInfo> edge_types;
  // The ascending node types that have learned embeddings.
  std::vector<int32_t> embedding_types;
};
void to_json(nlohmann::json& json, const ModelMetadata& metadata);
void from_json(const nlohmann::json& json, ModelMetadata& metadata);

// Migrates the metadata of a model or checkpoint from `format_version` to the current one.
ModelMetadata parse_model_metadata(nlohmann::json json, int format_version);

}  // namespace shardsage
