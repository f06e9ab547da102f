#include <shardsage/nn/stack_plan.h>
#include <shardsage/sampler/sampler_options.h>
#include <shardsage/store/store.h>
#include <shardsage/trainer/inference/inference.h>
#include <shardsage/trainer/model_inputs.h>
#include <shardsage/trainer/planning/fetching.h>
#include <shardsage/trainer/planning/memory.h>
#include <shardsage/trainer/tasks/link_defaults.h>
#include <shardsage/trainer/tasks/task.h>

#include <cmath>
#include <numeric>

namespace shardsage {

namespace {

int64_t count_outputs(const TrainOptions& options, const Manifest& manifest) {
  return options.has_edge_examples() ? options.stack.hidden
                                     : std::ssize(get_label_info(options, manifest).label_names);
}

// The bytes of each layer's weights.
std::vector<double> compute_layer_bytes(const TrainOptions& options, const Manifest& manifest) {
  const StackShape shape = make_stack_shape(options, manifest, count_outputs(options, manifest));
  std::vector<double> bytes;
  bytes.reserve(shape.layers);
  for (int64_t layer = 0; layer < shape.layers; ++layer)
    bytes.push_back(sizeof(float) * estimate_parameter_count(options.stack, shape, layer));
  return bytes;
}

// The weights, their gradients, Adam's two moments and, if they are used, the best weights and the moving
// average.
double compute_model_bytes(const TrainOptions& options, const Manifest& manifest) {
  const std::vector<double> layer_bytes = compute_layer_bytes(options, manifest);
  return ((options.eval_every > 0 ? 5 : 4) + (options.ema_decay > 0 ? 1 : 0)) *
         std::reduce(layer_bytes.begin(), layer_bytes.end());
}

// Layer-wise evaluation holds the input and the output of one layer for each node.
int64_t count_evaluation_columns(const TrainOptions& options, const Manifest& manifest) {
  const StackShape shape = make_stack_shape(options, manifest, count_outputs(options, manifest));
  std::vector<int64_t> dimensions;
  dimensions.reserve(shape.layers);
  for (int64_t layer = 0; layer < shape.layers - (options.has_edge_examples() ? 0 : 1); ++layer)
    dimensions.push_back(get_layer_output_dimension(options.stack, shape, layer));
  // A linear last layer with few outputs is applied to its input at once; see Conv::reduces_dimension().
  const StackOptions& stack = options.stack;
  const bool is_linear = shape.is_plain() &&
                         (stack.model == LayerKind::sage || stack.model == LayerKind::gcn) &&
                         (stack.aggregator == Aggregator::mean || stack.aggregator == Aggregator::gcn);
  if (is_linear && !dimensions.empty()) dimensions.back() = std::min(stack.hidden, 2 * shape.outputs);
  dimensions.resize(2);
  return dimensions[0] + dimensions[1];
}

// The bytes of the constant features that the model uses.
double count_used_feature_bytes(const TrainOptions& options, const Manifest& manifest) {
  return manifest.node_types.size() > 1 || count_used_features(options, manifest) > 0
             ? count_feature_bytes(manifest)
             : 0;
}

double count_embedding_bytes(const TrainOptions& options, const Manifest& manifest) {
  double row_count = 0;
  for (const int32_t type : list_embedding_types(options, manifest))
    row_count += manifest.node_types[type].node_count;
  return row_count * get_embedding_dimension(options, manifest) * sizeof(float);
}

// The expected number of a block's nodes of each type.
using TypeCounts = std::vector<double>;

double sum_counts(const TypeCounts& counts) { return std::reduce(counts.begin(), counts.end()); }

// The expected number of distinct nodes among `sample_count` uniform samples. With times, a node can recur at
// each time.
double estimate_unique_count(const TrainOptions& options, const NodeTypeInfo& type, double sample_count) {
  const double node_count = std::max<int64_t>(1, type.node_count);
  return options.is_temporal ? sample_count : node_count * -std::expm1(-sample_count / node_count);
}

// Divides `seed_count` among the node types, in proportion to their labeled examples, or else to their nodes.
TypeCounts distribute_seeds(const TrainOptions& options, const Manifest& manifest, double seed_count) {
  TypeCounts counts;
  for (const NodeTypeInfo& type : manifest.node_types)
    counts.push_back(
        1e-9 + (options.has_edge_examples() ? type.node_count : type.split_node_count + type.target_count));
  const double total = sum_counts(counts);
  for (size_t type = 0; type < counts.size(); ++type) {
    counts[type] *= seed_count / total;
    if (!options.is_temporal)
      counts[type] = std::min<double>(counts[type], manifest.node_types[type].node_count);
  }
  return counts;
}

// Returns the size of the block of `hop`, and replaces its destinations in `frontier` with its sources.
BlockSize estimate_hop(const TrainOptions& options, const Manifest& manifest, size_t hop,
                       TypeCounts& frontier) {
  const int64_t fanout = parse_fanout(options.fanout)[hop];
  BlockSize block{.destination_count = sum_counts(frontier)};
  TypeCounts sources = frontier;
  for (const Relation& relation : manifest.relations) {
    // Sampling favors nodes of high degree. Degrees are assumed to be exponentially distributed.
    const double degree = (hop > 0 || options.has_edge_examples() ? 2.0 : 1.0) *
                          (relation.directed_edge_count + 1) /
                          std::max<int64_t>(1, manifest.node_types[relation.destination_type].node_count);
    const double edge_count = frontier[relation.destination_type] * degree *
                              (fanout == kAllNeighbors ? 1 : -std::expm1(-fanout / degree));
    sources[relation.source_type] += edge_count;
    block.edge_count += edge_count;
  }
  for (size_t type = 0; type < frontier.size(); ++type)
    frontier[type] = estimate_unique_count(options, manifest.node_types[type], sources[type]);
  block.source_count = sum_counts(frontier);
  return block;
}

}  // namespace

double estimate_step_bytes(const TrainOptions& options, const Manifest& manifest, int rank_count,
                           bool prefetch_by_default) {
  const StackShape shape = make_stack_shape(options, manifest, count_outputs(options, manifest));
  const double remote_fraction =
      rank_count > 1
          ? std::min(1.0, 0.05 + 3.0 * manifest.cut_edge_count / std::max<int64_t>(1, manifest.edge_count))
          : 0;
  const double embedding_row_bytes = count_embedding_bytes(options, manifest) / manifest.node_count;
  const double row_bytes =
      embedding_row_bytes + count_used_feature_bytes(options, manifest) / manifest.node_count;
  const int64_t example_count = options.has_edge_examples()
                                    ? manifest.edge_count
                                    : get_label_info(options, manifest).count(Split::train);
  const int64_t batch_size = std::min(options.batch_size, std::max<int64_t>(1, example_count));
  const double seed_count =
      (options.has_edge_examples() ? count_link_seeds(options, batch_size) : batch_size) / rank_count;
  TypeCounts frontier = distribute_seeds(options, manifest, seed_count);
  // The embeddings of the pairs' endpoints, their elementwise products, and the gradients of both.
  double bytes = options.has_edge_examples() ? 4 * seed_count * options.stack.hidden * sizeof(float) : 0;
  // The logits and their gradient, and three copies of the largest layer's weights: concatenated, packed, and
  // the gradient.
  bytes += 2 * sum_counts(frontier) * shape.outputs * sizeof(float) +
           3 * std::ranges::max(compute_layer_bytes(options, manifest));
  for (int64_t layer = shape.layers - 1; layer >= 0; --layer) {
    BlockSize block = estimate_hop(options, manifest, shape.layers - 1 - layer, frontier);
    block.has_sparse_inputs = layer == 0 && count_used_features(options, manifest) > 0 &&
                              manifest.feature_format == FeatureFormat::sparse;
    bytes +=
        sizeof(float) * estimate_activation_count(options.stack, shape, layer, block) + 32 * block.edge_count;
  }
  // The remote input rows, and the fetched embeddings with their gradients.
  bytes += sum_counts(frontier) *
           (remote_fraction * row_bytes * (4 + get_prefetch_depth(options, prefetch_by_default)) +
            3 * embedding_row_bytes);
  return bytes;
}

std::vector<MemoryEstimate> estimate_memory(const TrainOptions& options, const Manifest& manifest,
                                            int rank_count, bool across_hosts) {
  constexpr double kProgramBytes = 190 * kMiB;
  constexpr double kImbalance = 1.05;
  constexpr int64_t kLinkBytesPerEdge = 60;
  const double local_fraction = rank_count > 1 ? kImbalance / rank_count : 1;
  const int arrays_per_edge = 1 + (options.sampler == SamplerKind::labor ? 1 : 0) +
                              (options.edge_weights != EdgeWeights::none ? 1 : 0);
  const int64_t node_array_bytes = manifest.sum_array_bytes(
      {arrays::kIndptr, arrays::kInputIndices, arrays::kOutDegrees, arrays::kLabels, arrays::kSplits,
       arrays::kSplitPositions, arrays::kNodeTimes, arrays::kNodeKeys, arrays::kTargetIndices,
       arrays::kTargetTimes, arrays::kTargetLabels, arrays::kTargetSplits, arrays::kTargetSplitPositions});
  const int64_t edge_array_bytes = manifest.sum_array_bytes(
      {arrays::kEdgeRelations, arrays::kEdgeTimes, arrays::kEdgeFeatures, arrays::kEdgeLabels});
  const ExampleInfo labels = get_label_info(options, manifest);
  const bool converts_to_float32 = manifest.feature_format == FeatureFormat::float16 &&
                                   options.normalize_features != FeatureNormalization::none;
  const bool has_edge_examples = options.has_edge_examples();
  // The current and the best embeddings, and one more copy during initialization.
  const double embedding_bytes = 3 * count_embedding_bytes(options, manifest);
  // The logits of an evaluation chunk and their softmax, which reuse the buffers of a step.
  const double chunk_bytes =
      options.eval_every == 0 || has_edge_examples
          ? 0
          : 2 * sizeof(float) *
                std::min<double>(kMaxOutputElements,
                                 local_fraction *
                                     std::max(labels.count(Split::valid), labels.count(Split::test)) *
                                     count_outputs(options, manifest));
  const auto to_mib = [](double bytes) { return static_cast<int64_t>(std::ceil(bytes / kMiB)); };
  return {
      {"program and libraries", to_mib(kProgramBytes)},
      {"graph", to_mib(local_fraction * (sizeof(NodeId) * arrays_per_edge * manifest.directed_edge_count +
                                         node_array_bytes + edge_array_bytes +
                                         (has_edge_examples ? kLinkBytesPerEdge * manifest.edge_count : 0)))},
      {"features", to_mib(local_fraction * (embedding_bytes + count_used_feature_bytes(options, manifest) *
                                                                  (converts_to_float32 ? 3 : 1)))},
      {"cache", to_mib(std::min<double>(compute_cache_bytes(options, manifest, rank_count, across_hosts),
                                        count_feature_bytes(manifest) * (1 - 1.0 / rank_count)))},
      {"model and optimizer", to_mib(compute_model_bytes(options, manifest))},
      {"a step's buffers",
       to_mib(std::max(estimate_step_bytes(options, manifest, rank_count, across_hosts), chunk_bytes))},
      {"evaluation, at most", options.eval_every > 0 && !options.is_temporal
                                  ? to_mib(local_fraction * manifest.node_count *
                                           count_evaluation_columns(options, manifest) * sizeof(float))
                                  : 0}};
}

}  // namespace shardsage
