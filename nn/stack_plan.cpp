#include <shardsage/base/error.h>
#include <shardsage/nn/stack_plan.h>

#include <algorithm>
#include <numeric>

namespace shardsage {
namespace {

// Above this number of relations into one node type, separate matrices cost too much time and overfit.
constexpr int64_t kMaxRelationsWithoutBases = 24;
constexpr int64_t kDefaultBasisCount = 8;

int64_t count_max_relations_per_type(const StackShape& shape) {
  std::vector<int64_t> counts(shape.list_type_inputs().size());
  for (const RelationShape& relation : shape.list_relations()) ++counts.at(relation.destination_type);
  return std::ranges::max(counts);
}

bool has_relation_weights(const StackOptions& options) {
  return options.model == LayerKind::rgcn ||
         (options.model == LayerKind::sage && options.aggregator == Aggregator::mean);
}

struct LayerDimensions {
  double in_features;
  double out_features;
};

LayerDimensions get_layer_dimensions(const StackOptions& options, const StackShape& shape, int64_t layer) {
  const bool outputs_hidden = layer + 1 < shape.layers || has_output_head(options, shape);
  // Layer 0 gets the mean over the node types.
  const std::vector<int64_t> type_inputs = shape.list_type_inputs();
  double in_features = 0;
  for (const int64_t dimension : type_inputs)
    in_features += layer > 0 || projects_inputs(options, shape, dimension) ? options.hidden : dimension;
  return {in_features / std::ssize(type_inputs),
          static_cast<double>(outputs_hidden ? options.hidden : shape.outputs)};
}

}  // namespace

void validate_stack_options(const StackOptions& options) {
  const StackOptions defaults;
  const std::string model = "model"_option.with_value(fmt::to_string(options.model));
  const auto reject_unless = [&](bool applies, bool is_default, OptionName name, std::string_view models) {
    require(applies || is_default, "{} is for {}, not {}", name, "model"_option.with_value(models),
            options.model);
  };
  require(options.model == LayerKind::sage || options.aggregator == Aggregator::mean, "{} is for {}, not {}",
          "aggregator"_option.with_value(fmt::to_string(options.aggregator)),
          "model"_option.with_value("sage"), options.model);
  reject_unless(options.uses_attention(), options.heads == defaults.heads, "heads"_option, "gat or gatv2");
  reject_unless(options.uses_attention(), options.attn_drop == 0, "attn-drop"_option, "gat or gatv2");
  require(has_relation_weights(options) || !options.bases, "{} is for {}, or sage with the mean aggregator",
          "bases"_option, "model"_option.with_value("rgcn"));
  require(options.attn_drop >= 0 && options.attn_drop < 1, "{} must be below 1, not {}", "attn-drop"_option,
          options.attn_drop);
  require(options.heads >= 1 && options.heads <= 64, "{} must be from 1 to 64, not {}", "heads"_option,
          options.heads);
  require(!options.uses_attention() || options.hidden % options.heads == 0,
          "{} must be a multiple of {}, but they are {} and {}", "hidden"_option, "heads"_option,
          options.hidden, options.heads);
  require(options.bases.value_or(0) >= 0 && options.bases.value_or(0) <= 1024,
          "{} must be from 0 to 1024, not {}", "bases"_option, options.bases.value_or(0));
  require(!options.uses_attention() || !options.residual,
          "{} has no effect: the layers of {} always have a residual connection", "residual"_option, model);
  if (options.has_layer_weights()) return;
  for (const auto& [name, is_default] :
       {std::pair{"dropout"_option, options.dropout == 0 || options.dropout == defaults.dropout},
        {"norm"_option, options.norm == NormKind::none},
        {"residual"_option, !options.residual}})
    require(is_default, "{} has no effect: {} has no hidden layers", name, model);
}

void validate_stack(const StackOptions& options, const StackShape& shape) {
  validate_stack_options(options);
  const std::string model = "model"_option.with_value(fmt::to_string(options.model));
  require(!shape.has_times || (options.model != LayerKind::gcn && options.model != LayerKind::lightgcn),
          "{} normalizes by the degrees of the whole graph, which would leak later edges: use sage, rgcn, "
          "gat or gatv2, or {}",
          model, "time-column"_option.with_value("none"));
  require(!shape.has_times || options.model != LayerKind::mf,
          "{} does not use the edges before a seed's time: use sage, rgcn, gat or gatv2, or {}", model,
          "time-column"_option.with_value("none"));
  const int64_t relation_count = std::ssize(shape.list_relations());
  require(!options.bases || relation_count > 1, "{} has no effect: the graph has one relation",
          "bases"_option);
  require(options.bases.value_or(0) <= relation_count,
          "{} must be at most the number of relations, {}, not {}", "bases"_option, relation_count,
          options.bases.value_or(0));
  const int64_t type_count = std::ssize(shape.list_type_inputs());
  for (const auto& [source_type, destination_type] : shape.relations)
    require(
        std::min(source_type, destination_type) >= 0 && std::max(source_type, destination_type) < type_count,
        "a relation connects the node types {} and {}, but there are {} types", source_type, destination_type,
        type_count);
}

bool uses_edge_features(const StackOptions& options) {
  return options.model != LayerKind::gcn && options.has_layer_weights();
}

bool has_output_head(const StackOptions& options, const StackShape& shape) {
  return options.uses_attention() || (shape.has_edge_attributes() && uses_edge_features(options));
}

bool uses_typed_sage(const StackOptions& options, const StackShape& shape) {
  return options.model == LayerKind::sage && options.aggregator == Aggregator::mean && !shape.is_plain();
}

bool materializes_messages(const StackOptions& options, const StackShape& shape) {
  if (options.aggregator != Aggregator::mean)
    return shape.has_edge_attributes() || shape.relations.size() > 1;
  return shape.has_edge_attributes() && (options.model == LayerKind::rgcn || count_bases(options, shape) > 0);
}

bool projects_inputs(const StackOptions& options, const StackShape& shape, int64_t dimension) {
  if (!options.has_layer_weights()) return dimension != shape.outputs;
  if (shape.is_plain()) return false;
  // A mean is linear, so it can sum the features themselves, which needs a matmul per destination instead of
  // per source. Wider features are usually sparse, and would make each relation's weight large.
  constexpr int64_t kMaxUnprojectedDimension = 512;
  return !uses_typed_sage(options, shape) || shape.has_edge_attributes() || count_bases(options, shape) > 0 ||
         options.feat_drop > 0 || dimension > kMaxUnprojectedDimension;
}

int64_t count_bases(const StackOptions& options, const StackShape& shape) {
  if (!has_relation_weights(options)) return 0;
  return options.bases.value_or(
      count_max_relations_per_type(shape) > kMaxRelationsWithoutBases ? kDefaultBasisCount : 0);
}

int64_t get_layer_output_dimension(const StackOptions& options, const StackShape& shape, int64_t layer) {
  if (layer + 1 == shape.layers || options.model == LayerKind::mf) return shape.outputs;
  // LightGCN carries the running sum of the layers beside the current embeddings.
  return options.model == LayerKind::lightgcn ? 2 * shape.outputs : options.hidden;
}

double estimate_parameter_count(const StackOptions& options, const StackShape& shape, int64_t layer) {
  const std::vector<int64_t> type_inputs = shape.list_type_inputs();
  const double input_columns = layer == 0 ? std::reduce(type_inputs.begin(), type_inputs.end()) : 0;
  if (!options.has_layer_weights()) return input_columns * shape.outputs;
  const auto [in_features, out_features] = get_layer_dimensions(options, shape, layer);
  double matrix_count = options.model == LayerKind::gcn || options.aggregator == Aggregator::gcn ? 1 : 2;
  if (options.model == LayerKind::gatv2) matrix_count = 3;
  if (has_relation_weights(options)) {
    const int64_t basis_count = count_bases(options, shape);
    matrix_count =
        std::ssize(type_inputs) + (basis_count > 0 ? basis_count : std::ssize(shape.list_relations()));
  }
  const double square_matrix_count = options.aggregator == Aggregator::pool   ? 1
                                     : options.aggregator == Aggregator::lstm ? 8
                                                                              : 0;
  const bool has_head = layer + 1 == shape.layers && has_output_head(options, shape);
  return in_features * (matrix_count * out_features + square_matrix_count * in_features) +
         options.hidden *
             ((shape.is_plain() ? 0 : input_columns) + shape.edge_features + (has_head ? shape.outputs : 0));
}

double estimate_activation_count(const StackOptions& options, const StackShape& shape, int64_t layer,
                                 const BlockSize& block) {
  const auto& [source_count, destination_count, edge_count, has_sparse_inputs] = block;
  if (!options.has_layer_weights()) return 4 * (source_count + destination_count) * shape.outputs;
  const double in_features = get_layer_dimensions(options, shape, layer).in_features;
  // The rows that a destination's aggregation produces, including its own.
  double row_count = options.model == LayerKind::gat ? 1 + options.heads : 2;
  if (has_relation_weights(options)) {
    const int64_t basis_count = count_bases(options, shape);
    const int64_t max_count = count_max_relations_per_type(shape);
    row_count = 1 + (basis_count > 0
                         ? basis_count
                         : std::min<double>(max_count, 1 + edge_count / std::max(1.0, destination_count)));
  }
  const bool projects_sources = has_sparse_inputs || options.model == LayerKind::gatv2 ||
                                (layer == 0 && projects_inputs(options, shape, shape.inputs));
  double count = 2 * (destination_count + (projects_sources ? source_count : 0)) * options.hidden +
                 (has_sparse_inputs && shape.is_plain() ? 0 : row_count * destination_count * in_features);
  if (options.aggregator == Aggregator::pool || options.feat_drop > 0)
    count += 3 * source_count * in_features;
  if (options.aggregator == Aggregator::lstm)
    count += 10 * edge_count * in_features + 5 * source_count * in_features;
  if (options.uses_attention())
    return count + 4 * edge_count * (options.heads + shape.edge_features + (shape.is_plain() ? 0 : 16));
  if (shape.is_plain()) return count;
  return count + edge_count * (16 + shape.edge_features +
                               (materializes_messages(options, shape) ? 3 * in_features : 0));
}

}  // namespace shardsage
