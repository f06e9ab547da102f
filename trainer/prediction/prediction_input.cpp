#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/encoders/encoding.h>
#include <shardsage/store/store.h>
#include <shardsage/trainer/embedding/saved_embeddings.h>
#include <shardsage/trainer/prediction/prediction_input.h>

namespace shardsage {
namespace {

// Whether `input` specifies graph files other than a store. Otherwise its column options describe only the
// file of PredictOptions::only or PredictOptions::pairs.
bool has_graph_files(const InputOptions& input) {
  return !input.list_paths().empty() && !Store::exists(input.data);
}

std::set<std::string> list_id_file_options(const PredictOptions& options, const ModelMetadata& metadata) {
  if (options.pairs.empty() && options.only.empty()) return {};
  std::set<std::string> names{"id-column", "nodes-header"};
  if (!options.pairs.empty()) names = {"src-column", "dst-column", "edges-header"};
  if (metadata.options.is_temporal) names.insert({"time-column", "date-format"});
  return names;
}

std::vector<std::string> describe_node_types(const std::vector<NodeTypeInfo>& node_types) {
  std::vector<std::string> descriptions;
  for (const NodeTypeInfo& type : node_types) {
    if (!type.name.empty()) descriptions.push_back(type.name);
  }
  return descriptions;
}

std::vector<std::string> describe_edge_types(const std::vector<EdgeTypeInfo>& edge_types,
                                             const std::vector<NodeTypeInfo>& node_types) {
  std::vector<std::string> descriptions;
  if (edge_types.size() <= 1 && node_types.size() <= 1) return descriptions;
  for (const EdgeTypeInfo& type : edge_types)
    descriptions.push_back(fmt::format("{} ({} to {})", type.name, node_types[type.source_type].name,
                                       node_types[type.destination_type].name));
  return descriptions;
}

// The model has weights for each node type and relation, by index.
void check_types_and_relations(const Manifest& manifest, const ModelMetadata& metadata) {
  const auto require_equal = [](std::string_view kind, const std::vector<std::string>& expected,
                                const std::vector<std::string>& actual) {
    require(expected == actual,
            "the model was trained on the {} types [{}], in this order, but the graph has [{}]", kind,
            fmt::join(expected, ", "), fmt::join(actual, ", "));
  };
  require_equal("node", describe_node_types(metadata.node_types), describe_node_types(manifest.node_types));
  require_equal("edge", describe_edge_types(metadata.edge_types, metadata.node_types),
                describe_edge_types(manifest.edge_types, manifest.node_types));
  require(!metadata.options.is_temporal || manifest.is_temporal(),
          "the model was trained on a graph with times, but this graph has none");
  const StackShape& shape = metadata.shape;
  require(manifest.relations.size() == shape.list_relations().size(),
          "the model was trained on {} relations, but the graph has {}: the times, labels or features of its "
          "edges differ",
          shape.list_relations().size(), manifest.relations.size());
  require(shape.edge_features == 0 || manifest.edge_feature_count == shape.edge_features,
          "the model takes {} edge features, but the graph has {}", shape.edge_features,
          manifest.edge_feature_count);
}

// An option that has the same value as in training is always accepted, since it is already in effect.
void reject_unused_input_options(const PredictOptions& options, const ModelMetadata& metadata) {
  const std::set<std::string> fixed_by_model{
      "directed",   "label-column",    "no-label",     "feature-columns", "split",
      "split-seed", "exclude-columns", "column-types", "valid-from",      "test-from"};
  const InputOptions& input = options.input;
  InputOptions trained = metadata.options.input;
  trained.directed = metadata.directed;
  const std::vector<std::string> changed = input.list_changed_options(trained);
  for (const std::string& name : input.list_changed_options({.data = input.data})) {
    if (std::ranges::count(changed, name) == 0 || list_id_file_options(options, metadata).contains(name))
      continue;
    // New data need no labels.
    if (name == "label-column" && input.label_column == "none") continue;
    // If the model was trained on a store, the options that created the store are unknown.
    const bool is_trained_value_unknown =
        name != "directed" && has_graph_files(input) && Store::exists(trained.data);
    require(!fixed_by_model.contains(name) || is_trained_value_unknown,
            "{} has no effect in predict: it is fixed by the model, which was trained with another value",
            OptionName{name});
    require(has_graph_files(input), "{} has no effect: it describes the files given as {} or {}",
            OptionName{name}, "data"_option, "edges"_option);
  }
}

}  // namespace

std::optional<InputOptions> resolve_prediction_input(const PredictOptions& options,
                                                     const ModelMetadata& metadata) {
  reject_unused_input_options(options, metadata);
  InputOptions input = options.input;
  const InputOptions& trained = metadata.options.input;
  if (input.list_paths().empty()) return {};
  if (!has_graph_files(input))
    return InputOptions{
        .data = input.data, .edges = input.edges, .nodes = input.nodes, .features = input.features};
  require(!input.data.empty() || !input.edges.empty(),
          "{} and {} describe a new graph, so they also require {} or {}", "nodes"_option, "features"_option,
          "edges"_option, "data"_option);
  for (const auto column : {&InputOptions::id_column, &InputOptions::src_column, &InputOptions::dst_column,
                            &InputOptions::weight_column}) {
    if ((input.*column).empty()) input.*column = trained.*column;
  }
  input.inherit_unchanged_options(trained);
  input.inherited_options.merge(list_id_file_options(options, metadata));
  input.inherited_options.insert({"fill-missing", "no-label"});
  input.directed = metadata.directed;
  input.encoding = metadata.encoding;
  input.label_kind = LabelKind::none;
  return input;
}

NodeListColumns select_list_columns(const PredictOptions& options, const ModelMetadata& metadata) {
  const InputOptions& input = options.input;
  const auto get_trained_name = [&](const char* role) {
    return metadata.encoding.contains(role) ? metadata.encoding[role].get<std::string>() : "";
  };
  NodeListColumns columns{{input.id_column}, {get_trained_name("id")}, input.nodes_header};
  if (!options.pairs.empty())
    columns = {{input.src_column, input.dst_column},
               {get_trained_name("src"), get_trained_name("dst")},
               input.edges_header};
  const std::string time_column = metadata.options.is_temporal ? "" : "none";
  if (!has_graph_files(input)) {
    columns.time_column = metadata.options.is_temporal ? input.time_column : time_column;
    columns.date_format = input.date_format;
    return columns;
  }
  // The options then describe the graph's tables, so their names apply only if this file has them too.
  return {.preferred = columns.requested[0].empty() ? columns.preferred : columns.requested,
          .time_column = time_column};
}

void check_store_compatibility(const Manifest& manifest, const ModelMetadata& metadata, const Path& store,
                               const std::optional<InputOptions>& input) {
  require(input || manifest.fingerprint == metadata.fingerprint,
          "{} has changed since the run was trained on it; to use it anyway, pass it as {}", store.string(),
          "data"_option);
  require(manifest.directed == metadata.directed,
          "the model was trained on {} edges, but the graph's edges are not",
          metadata.directed ? "directed" : "undirected");
  check_types_and_relations(manifest, metadata);
  require(
      !metadata.has_node_embeddings || manifest.structure_hash == metadata.structure_hash ||
          can_match_embeddings_by_id(metadata),
      "the model uses learned node embeddings and requires its training graph, with the nodes in the same "
      "order (structure hash {}, got {}): omit {} and {}",
      metadata.structure_hash, manifest.structure_hash, "data"_option, "edges"_option);
  bool uses_features = metadata.shape.edge_features > 0;
  const std::vector<int64_t> type_inputs = metadata.shape.list_type_inputs();
  for (int32_t type = 0; type < std::ssize(type_inputs); ++type) {
    if (std::ranges::binary_search(metadata.embedding_types, type)) continue;
    const NodeTypeInfo& info = manifest.node_types[type];
    require(info.feature_count == type_inputs[type], "the model takes {} features{}, but the graph has {}",
            type_inputs[type], info.name.empty() ? "" : fmt::format(" for the node type '{}'", info.name),
            info.feature_count);
    uses_features = true;
  }
  if (!uses_features) return;
  const nlohmann::json expected = ingest::extract_feature_transform(metadata.encoding);
  const nlohmann::json actual = ingest::extract_feature_transform(manifest.encoding);
  if (actual == expected) return;
  const std::string name = input ? input->list_paths().front().string() : store.string();
  require(!expected.empty(),
          "the model was trained on features as given in an array, but {} has table columns, which are "
          "standardized or one-hot encoded: give the features as an array",
          name);
  require(!actual.empty(),
          "the model was trained on encoded table columns, but {} has its features as an array: give a table "
          "with those columns",
          name);
  fail(
      "the columns of {} were encoded differently than in training: pass the files that it was created from "
      "as {}",
      name, "data"_option);
}

}  // namespace shardsage
