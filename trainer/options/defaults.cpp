#include <shardsage/base/json_option.h>
#include <shardsage/trainer/options/defaults.h>
#include <shardsage/trainer/options/option_table.h>
#include <shardsage/trainer/options/validation.h>
#include <shardsage/trainer/tasks/link_defaults.h>
#include <shardsage/trainer/tasks/task.h>

namespace shardsage {
namespace {

// Copies from `source` the options that the user has not set and for which should_copy(info) is true.
void copy_unset_options(TrainOptions& options, const TrainOptions& source, const auto& should_copy) {
  const nlohmann::json initial_values = TrainOptions();
  const nlohmann::json source_values = source;
  visit_options(options, [&](const OptionInfo& info, auto& field) {
    const nlohmann::json value = field_to_json(field);
    // An enumerator named "auto" requests the default, even explicitly.
    const bool is_automatic = value == "auto" && !std::is_same_v<decltype(field), std::string&>;
    const bool is_unset =
        is_automatic || (value == initial_values[info.name] && !options.explicit_options.contains(info.name));
    if (is_unset && should_copy(info)) read_json_option(source_values[info.name], info.name, field);
  });
}

void apply_temporal_defaults(const TrainOptions& requested, const Manifest& manifest,
                             TrainOptions& defaults) {
  // A node's embedding would memorize its labels of the training period, and a new node would have none.
  if (!requested.node_vectors) defaults.embedding_types = "none";
  if (requested.edge_weights != EdgeWeights::sampling) defaults.sampler = SamplerKind::recent;
  // A target's history is one hop away. A labeled row's history is two hops away, through its foreign keys.
  defaults.fanout = manifest.targets.count_all() > 0 ? "10,4" : "10,10";
  defaults.stack.hidden = 64;
  if (requested.stack.has_layer_weights()) {
    defaults.stack.dropout = 0.2;
    // Degrees and ages grow after the training period, and normalization bounds their effect.
    defaults.stack.norm = NormKind::layer;
    // Attention layers always have a residual connection.
    defaults.stack.residual = !requested.stack.uses_attention();
  }
  // Few examples need smaller batches to give enough steps between evaluations.
  constexpr int64_t kMinExamplesForLargeBatches = 100'000;
  if (get_label_info(requested, manifest).count(Split::train) < kMinExamplesForLargeBatches)
    defaults.batch_size = 256;
  defaults.ema_decay = 0.99;
}

void apply_typed_defaults(const TrainOptions& requested, const Manifest& manifest, TrainOptions& defaults) {
  // A type without features is then described by its neighbors' features, which needs no parameters per node.
  if (manifest.feature_count > 0 && !requested.node_vectors) defaults.embedding_types = "none";
  // With fewer labels than features, a separate weight for a node's own features fits the labels alone and
  // the model ignores the graph. GCN has no such weight.
  const int64_t label_count = get_label_info(requested, manifest).count(Split::train);
  const bool has_few_labels = std::ranges::any_of(manifest.node_types, [&](const NodeTypeInfo& type) {
    return type.split_node_count + type.target_count > 0 && type.feature_count > label_count;
  });
  const bool needs_sage = requested.stack.aggregator != Aggregator::mean || requested.stack.bases ||
                          requested.edge_weights == EdgeWeights::sampling || manifest.edge_feature_count > 0;
  if (!has_few_labels || needs_sage) return;
  defaults.stack.model = LayerKind::gcn;
  // Such a model overfits with more columns, and its epoch is only a step or two.
  defaults.stack.hidden = 64;
  defaults.lr = 0.01;
}

TrainOptions make_default_options(const TrainOptions& requested, const Manifest& manifest) {
  TrainOptions defaults{.task = requested.task};
  if (requested.has_edge_examples()) {
    apply_link_defaults(requested, manifest, defaults);
  } else if (manifest.is_temporal()) {
    apply_temporal_defaults(requested, manifest, defaults);
  } else if (manifest.node_types.size() > 1) {
    apply_typed_defaults(requested, manifest, defaults);
  }
  return defaults;
}

}  // namespace

TrainOptions apply_defaults(TrainOptions& options, const Manifest& manifest) {
  options.has_edge_labels = !options.is_link_task() && manifest.edge_examples.label_kind != LabelKind::none;
  TrainOptions defaults = make_default_options(options, manifest);
  copy_unset_options(options, defaults, [](const OptionInfo&) { return true; });
  options.is_temporal = manifest.is_temporal() && !trains_on_snapshot(options, manifest);
  validate_train_options(options);
  validate_options_for_graph(options, manifest);
  validate_link_options(options, manifest);
  return defaults;
}

void inherit_saved_options(TrainOptions& options, const TrainOptions& saved) {
  copy_unset_options(options, saved, [&](const OptionInfo& info) {
    if (info.on_resume != OnResume::must_match) return false;
    options.explicit_options.insert(info.name);
    return true;
  });
}

}  // namespace shardsage
