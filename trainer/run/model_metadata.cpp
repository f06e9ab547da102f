#include <shardsage/base/json_fields.h>
#include <shardsage/tensor/allocator.h>
#include <shardsage/trainer/run/model_metadata.h>

namespace shardsage {

SHARDSAGE_DEFINE_JSON(RelationShape, {
  field("source_type", record.source_type);
  field("destination_type", record.destination_type);
})

SHARDSAGE_DEFINE_JSON(StackShape, {
  field("inputs", record.inputs);
  field("layers", record.layers);
  field("outputs", record.outputs);
  field("type_inputs", record.type_inputs);
  field("relations", record.relations);
  field("edge_features", record.edge_features);
  field("has_times", record.has_times);
})

SHARDSAGE_DEFINE_JSON(LabelScaling, {
  field("shift", record.shift);
  field("scale", record.scale);
})

SHARDSAGE_DEFINE_JSON(ModelMetadata, {
  field("options", record.options);
  field("shape", record.shape);
  field("custom", record.custom);
  field("learned_vectors", record.has_node_embeddings);
  field("normalization", record.normalization);
  field("label_scaling", record.label_scaling);
  field("label_kind", record.label_kind);
  field("label_names", record.label_names);
  field("encoding", record.encoding);
  field("store", record.store);
  field("fingerprint", record.fingerprint);
  field("structure", record.structure_hash);
  field("edge_split_given", record.edge_split_given);
  field("directed", record.directed);
  field("run_id", record.run_id);
  field("vectors_checksum", record.embeddings_checksum);
  field("half_features", record.float16_features);
  field("node_types", record.node_types);
  field("edge_types", record.edge_types);
  field("embedding_types", record.embedding_types);
  field("edge_labels", record.options.has_edge_labels);
  field("temporal", record.options.is_temporal);
})

at::Tensor LabelScaling::to_outputs(const at::Tensor& labels) const {
  const at::Device device = labels.device();
  return labels.sub(to_device(to_tensor(shift), device))
      .div_(to_device(to_tensor(scale), device))
      .to(at::kFloat);
}

at::Tensor LabelScaling::to_labels(const at::Tensor& outputs) const {
  const at::Device device = outputs.device();
  return outputs.mul(to_device(to_tensor(scale), device)).add_(to_device(to_tensor(shift), device));
}

ModelMetadata parse_model_metadata(nlohmann::json json, int format_version) {
  if (format_version == 1) {
    constexpr std::array kVersion1LabelKinds{"none", "classes", "multilabel", "numbers"};
    json["label_kind"] = kVersion1LabelKinds.at(json.at("label_kind").get<size_t>());
  }
  if (json.value("learned_vectors", false)) json.emplace("embedding_types", std::vector{0});
  return json;
}

}  // namespace shardsage
