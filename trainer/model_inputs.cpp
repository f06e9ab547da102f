#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/stack_plan.h>
#include <shardsage/trainer/model_inputs.h>

#include <ranges>

namespace shardsage {

int32_t find_node_type(const Manifest& manifest, std::string_view name, OptionName option) {
  require(manifest.is_typed(), "{} names the node type '{}', but the graph has no node types", option, name);
  const auto type = std::ranges::find(manifest.node_types, name, &NodeTypeInfo::name);
  require(type != manifest.node_types.end(), "{} names the node type '{}', but the graph's types are {}",
          option, name, fmt::join(manifest.node_types | std::views::transform(&NodeTypeInfo::name), ", "));
  return static_cast<int32_t>(type - manifest.node_types.begin());
}

std::vector<int32_t> list_embedding_types(const TrainOptions& options, const Manifest& manifest) {
  const std::string& selection = options.embedding_types;
  if (selection == "none") return {};
  std::set<int32_t> types;
  if (selection == "auto" || selection == "all") {
    const bool all_have_features = std::ranges::all_of(
        manifest.node_types, [](const NodeTypeInfo& type) { return type.feature_count > 0; });
    const bool selects_all = selection == "all" || (all_have_features && options.node_vectors);
    for (int32_t type = 0; type < std::ssize(manifest.node_types); ++type) {
      if (selects_all || manifest.node_types[type].feature_count == 0) types.insert(type);
    }
  } else {
    for (const auto name : std::views::split(selection, ','))
      types.insert(find_node_type(manifest, {name.begin(), name.end()}, "embedding-types"_option));
  }
  return {types.begin(), types.end()};
}

int64_t get_embedding_dimension(const TrainOptions& options, const Manifest& manifest) {
  constexpr int64_t kDefaultDimension = 128;
  return list_embedding_types(options, manifest).empty() ? 0
                                                         : options.node_vectors.value_or(kDefaultDimension);
}

int64_t count_used_features(const TrainOptions& options, const Manifest& manifest) {
  int64_t count = manifest.feature_count;
  for (const int32_t type : list_embedding_types(options, manifest))
    count -= manifest.node_types[type].feature_count;
  return count;
}

StackShape make_stack_shape(const TrainOptions& options, const Manifest& manifest, int64_t output_dimension) {
  StackShape shape{.layers = std::ssize(parse_fanout(options.fanout)),
                   .outputs = output_dimension,
                   .edge_features = uses_edge_features(options.stack) ? manifest.edge_feature_count : 0,
                   .has_times = options.is_temporal};
  for (const NodeTypeInfo& type : manifest.node_types) shape.type_inputs.push_back(type.feature_count);
  for (const int32_t type : list_embedding_types(options, manifest))
    shape.type_inputs[type] = get_embedding_dimension(options, manifest);
  for (const Relation& relation : manifest.relations)
    shape.relations.push_back({relation.source_type, relation.destination_type});
  shape.inputs = std::ranges::max(shape.type_inputs);
  if (!shape.is_typed()) {
    shape.type_inputs.clear();
    shape.relations.clear();
  }
  return shape;
}

}  // namespace shardsage
