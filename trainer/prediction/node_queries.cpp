#include <shardsage/base/error.h>
#include <shardsage/ingest/tables/node_list.h>
#include <shardsage/io/timestamps.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/model_inputs.h>
#include <shardsage/trainer/prediction/node_queries.h>
#include <shardsage/trainer/prediction/prediction_input.h>
#include <shardsage/trainer/run/broadcast_vector.h>
#include <shardsage/trainer/run/node_arrays.h>

namespace shardsage {
namespace {

std::vector<int32_t> select_node_types(const PredictionContext& context, bool for_labels) {
  const Manifest& manifest = context.share.manifest;
  const std::vector<NodeTypeInfo>& trained_types = context.metadata.node_types;
  const auto is_labeled = [&](int32_t type) {
    return trained_types.size() <= 1 ||
           trained_types[type].split_node_count + trained_types[type].target_count > 0;
  };
  if (const std::string& name = context.options.node_type; !name.empty()) {
    const int32_t type = find_node_type(manifest, name, "node-type"_option);
    require(!for_labels || is_labeled(type),
            "the model was not trained on labels of the node type '{}': add {}", name, "embeddings"_option);
    return {type};
  }
  std::vector<int32_t> types;
  for (int32_t type = 0; type < std::ssize(manifest.node_types); ++type) {
    if (context.metadata.options.has_edge_examples() || is_labeled(type)) types.push_back(type);
  }
  return types;
}

NodeList read_listed_nodes(const PredictionContext& context, const std::vector<int32_t>& node_types) {
  const Manifest& manifest = context.share.manifest;
  require(node_types.size() == 1, "an id is unique only within its node type, so {} requires {}",
          "only"_option, "node-type"_option);
  const NodeTypeInfo& type = manifest.node_types[node_types.front()];
  NodeListColumns columns = select_list_columns(context.options, context.metadata);
  columns.types[0] = {type.first_input_index, type.first_input_index + type.node_count};
  NodeList list = read_node_rows(context.options.only, context.names, manifest.node_count, 1, columns);
  require(list.times.empty() || context.options.at.empty(),
          "{} has a column of times, so {} has no effect: omit it, or pass {}", context.options.only.string(),
          "at"_option, "time-column"_option.with_value("none"));
  return list;
}

// Collective. The own time of each node, or kNoTime.
at::Tensor gather_node_times(const Group& group, const Share& share, const at::Tensor& input_indices) {
  const at::Tensor found = IdHashMap(share.input_indices).find(input_indices);
  const auto rows = as_span<const Row>(found);
  const auto node_times = as_span<const Time>(share.node_times);
  at::Tensor times = tabulate<Time>(rows.size(), [&](int64_t i) {
    return rows[i] < 0 || node_times.empty() ? kNoTime : node_times[rows[i]];
  });
  group.all_reduce(times, ReduceOp::max);
  return times;
}

// Sets the times of queries that have none. Unless the nodes `are_listed`, removes those that do not exist
// yet.
void set_default_times(const PredictionContext& context, const at::Tensor& own_times, bool are_listed,
                       NodeQueries& queries) {
  const ModelMetadata& metadata = context.metadata;
  // Such a model has seen each labeled node only at the node's own time, when no later row refers to it yet.
  const bool was_trained_at_own_times =
      !metadata.options.has_edge_examples() &&
      std::ranges::all_of(metadata.node_types,
                          [](const NodeTypeInfo& type) { return type.target_count == 0; });
  if (context.options.at.empty() && was_trained_at_own_times) {
    queries.times = own_times.masked_fill(own_times.eq(kNoTime), context.time);
    return;
  }
  if (!are_listed) queries.input_indices = queries.input_indices.masked_select(own_times.le(context.time));
  queries.times = own_times.new_full(queries.input_indices.sizes(), context.time);
}

// A node's own row is its input, so that row must not be from a later time.
void reject_queries_before_their_nodes(const PredictionContext& context, const at::Tensor& own_times,
                                       const NodeQueries& queries) {
  const at::Tensor rows = find_positions(queries.times.lt(own_times));
  if (rows.numel() == 0) return;
  const auto row = rows[0].item<int64_t>();
  fail("{} asks for node {} at {}, before its own time, {}", context.options.only.string(),
       format_original_id(context.share.manifest, context.names,
                          as_span<const InputIndex>(queries.input_indices)[row]),
       format_time(queries.times[row].item<Time>()), format_time(own_times[row].item<Time>()));
}

}  // namespace

NodeQueries resolve_node_queries(const PredictionContext& context, bool for_labels) {
  NodeQueries queries{select_node_types(context, for_labels)};
  const bool are_listed = !context.options.only.empty();
  if (are_listed) {
    const NodeList list =
        context.group.rank() == 0 ? read_listed_nodes(context, queries.node_types) : NodeList();
    queries.input_indices = broadcast_vector(context.group, list.nodes[0]);
    if (const at::Tensor times = broadcast_vector(context.group, list.times); times.numel() > 0)
      queries.times = times;
  }
  if (!context.metadata.options.is_temporal) return queries;
  if (!are_listed) queries.input_indices = list_nodes_of_types(context.share.manifest, queries.node_types);
  const at::Tensor own_times = gather_node_times(context.group, context.share, queries.input_indices);
  if (!queries.times.defined()) set_default_times(context, own_times, are_listed, queries);
  if (are_listed && context.group.rank() == 0) reject_queries_before_their_nodes(context, own_times, queries);
  return queries;
}

}  // namespace shardsage
