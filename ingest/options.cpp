#include <shardsage/base/error.h>
#include <shardsage/base/json_option.h>
#include <shardsage/ingest/ingest.h>

namespace shardsage {
namespace {

template <class Options, class Visit>
void for_each_field(Options& options, const Visit& visit) {
  visit("data", options.data);
  visit("directed", options.directed);
  visit("split", options.split);
  visit("split-seed", options.split_seed);
  visit("edges", options.edges);
  visit("nodes", options.nodes);
  visit("features", options.features);
  visit("id-column", options.id_column);
  visit("label-column", options.label_column);
  visit("src-column", options.src_column);
  visit("dst-column", options.dst_column);
  visit("weight-column", options.weight_column);
  visit("split-column", options.split_column);
  visit("feature-columns", options.feature_columns);
  visit("edges-header", options.edges_header);
  visit("nodes-header", options.nodes_header);
  visit("feature-rows", options.feature_rows);
  visit("no-label", options.no_label);
  visit("fill-missing", options.fill_missing);
  visit("exclude-columns", options.exclude_columns);
  visit("column-types", options.column_types);
  visit("delimiter", options.delimiter);
  visit("skip-rows", options.skip_rows);
  visit("src-type", options.src_type);
  visit("dst-type", options.dst_type);
  visit("edge-type-column", options.edge_type_column);
  visit("edge-label-column", options.edge_label_column);
  visit("edge-feature-columns", options.edge_feature_columns);
  visit("time-column", options.time_column);
  visit("date-format", options.date_format);
  visit("valid-from", options.valid_from);
  visit("test-from", options.test_from);
}

}  // namespace

void to_json(nlohmann::json& json, const InputOptions& options) {
  json = nlohmann::json::object();
  for_each_field(options, [&](const char* key, const auto& field) { json[key] = field; });
}

std::vector<std::string> InputOptions::list_changed_options(const InputOptions& baseline) const {
  const nlohmann::json values = *this;
  const nlohmann::json baseline_values = baseline;
  std::vector<std::string> names;
  for (const auto& [name, value] : values.items()) {
    if (value != baseline_values[name]) names.push_back(name);
  }
  return names;
}

void InputOptions::inherit_unchanged_options(const InputOptions& trained) {
  for (const std::string& name : list_changed_options({})) inherited_options.insert(name);
  for (const std::string& name : list_changed_options(trained)) inherited_options.erase(name);
}

void from_json(const nlohmann::json& json, InputOptions& options) {
  for_each_field(options, [&](const char* key, auto& field) {
    if (json.contains(key)) read_json_option(json.at(key), key, field);
  });
}

}  // namespace shardsage
