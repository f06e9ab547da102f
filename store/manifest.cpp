#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/base/json_fields.h>
#include <shardsage/base/parallel.h>
#include <shardsage/store/store.h>

namespace shardsage {

SHARDSAGE_DEFINE_JSON(ArrayInfo, {
  field("bytes", record.bytes);
  field("checksums", record.checksums);
})

SHARDSAGE_DEFINE_JSON(NodeTypeInfo, {
  field("name", record.name);
  field("first_input_index", record.first_input_index);
  field("nodes", record.node_count);
  field("features", record.feature_count);
  field("feature_format", record.feature_format);
  field("integer_ids", record.has_integer_ids);
  field("split_nodes", record.split_node_count);
  field("targets", record.target_count);
})

SHARDSAGE_DEFINE_JSON(EdgeTypeInfo, {
  field("name", record.name);
  field("source_type", record.source_type);
  field("destination_type", record.destination_type);
  field("events", record.is_event);
  field("repeat_fraction", record.repeat_fraction);
  field("edges", record.edge_count);
})

SHARDSAGE_DEFINE_JSON(Relation, {
  field("edge_type", record.edge_type);
  field("source_type", record.source_type);
  field("destination_type", record.destination_type);
  field("is_reverse", record.is_reverse);
  field("reverse_relation", record.reverse_relation);
  field("arcs", record.directed_edge_count);
})

SHARDSAGE_DEFINE_JSON(ExampleInfo, {
  field("label_kind", record.label_kind);
  field("label_names", record.label_names);
  field("split_sizes", record.split_sizes);
})

namespace {

// Replaces invalid UTF-8 instead of throwing, because a note may quote an arbitrary file name.
std::string dump_json(const nlohmann::json& json, int indent) {
  return json.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

// A manifest of the first release does not list its one node type, edge type and relation.
void add_default_types(Manifest& manifest) {
  manifest.node_types = {
      {.node_count = manifest.node_count,
       .feature_count = manifest.feature_count,
       .feature_format = manifest.feature_format,
       .has_integer_ids = !manifest.arrays.contains(arrays::kNames),
       .split_node_count = manifest.train_node_count + manifest.valid_node_count + manifest.test_node_count}};
  manifest.edge_types = {{.edge_count = manifest.edge_count}};
  manifest.relations = {
      {.reverse_relation = manifest.directed ? -1 : 0, .directed_edge_count = manifest.directed_edge_count}};
  manifest.type_starts = manifest.part_starts;
}

bool is_consistent(const Manifest& manifest) {
  const auto has_every_checksum = [&](const auto& array) {
    return std::ssize(array.second.checksums) == ceil_div(array.second.bytes, manifest.chunk_bytes);
  };
  return manifest.chunk_bytes > 0 && std::ranges::all_of(manifest.arrays, has_every_checksum) &&
         manifest.part_count() > 0 && manifest.part_starts.front() == 0 &&
         manifest.part_starts.back() == manifest.node_count && std::ranges::is_sorted(manifest.part_starts) &&
         std::ssize(manifest.type_starts) == manifest.part_count() * std::ssize(manifest.node_types) + 1;
}

}  // namespace

SHARDSAGE_DEFINE_JSON(Manifest, {
  field("format", record.format);
  field("version", record.version);
  field("nodes", record.node_count);
  field("edges", record.edge_count);
  field("self_loops", record.self_loop_count);
  field("arcs", record.directed_edge_count);
  field("cut_edges", record.cut_edge_count);
  field("directed", record.directed);
  field("weighted", record.weighted);
  field("features", record.feature_count);
  field("feature_format", record.feature_format);
  field("label_kind", record.label_kind);
  field("label_names", record.label_names);
  field("train_nodes", record.train_node_count);
  field("valid_nodes", record.valid_node_count);
  field("test_nodes", record.test_node_count);
  field("part_starts", record.part_starts);
  field("node_types", record.node_types);
  field("edge_types", record.edge_types);
  field("relations", record.relations);
  field("type_starts", record.type_starts);
  field("edge_features", record.edge_feature_count);
  field("edge_examples", record.edge_examples);
  field("targets", record.targets);
  field("valid_negative_edges", record.valid_negative_edge_count);
  field("test_negative_edges", record.test_negative_edge_count);
  field("valid_from", record.valid_from);
  field("min_time", record.min_time);
  field("max_time", record.max_time);
  field("fingerprint", record.fingerprint);
  field("structure", record.structure_hash);
  field("encoding", record.encoding);
  field("notes", record.notes);
  field("chunk_bytes", record.chunk_bytes);
  field("arrays", record.arrays);
})

bool Manifest::is_temporal() const { return arrays.contains(arrays::kEdgeTimes); }

int32_t Manifest::find_input_index_type(InputIndex input_index) const {
  return std::ranges::upper_bound(node_types, int64_t{input_index}, {}, &NodeTypeInfo::first_input_index) -
         node_types.begin() - 1;
}

int32_t Manifest::find_node_id_type(NodeId id) const {
  return (std::ranges::upper_bound(type_starts, int64_t{id}) - type_starts.begin() - 1) %
         std::ssize(node_types);
}

int64_t Manifest::count_type_nodes_before(int32_t node_type, int64_t id) const {
  int64_t count = 0;
  for (size_t range = node_type; range + 1 < type_starts.size(); range += node_types.size())
    count += std::clamp(id, type_starts[range], type_starts[range + 1]) - type_starts[range];
  return count;
}

std::string Manifest::get_feature_array(std::string_view array, int32_t node_type) const {
  return node_types.size() == 1 ? std::string(array) : fmt::format("{}_{}", array, node_type);
}

int64_t Manifest::sum_feature_bytes() const {
  int64_t bytes = 0;
  for (int32_t type = 0; type < std::ssize(node_types); ++type) {
    for (const std::string_view array : {arrays::kFeatures, arrays::kFeatureIndptr, arrays::kFeatureColumns})
      bytes += sum_array_bytes({get_feature_array(array, type)});
  }
  return bytes;
}

int64_t Manifest::sum_array_bytes(std::initializer_list<std::string_view> names) const {
  int64_t bytes = 0;
  for (const std::string_view name : names) {
    if (const auto found = arrays.find(name); found != arrays.end()) bytes += found->second.bytes;
  }
  return bytes;
}

std::string format_original_id(const Manifest& manifest, const NodeNames& names, InputIndex input_index) {
  if (!names.empty()) return std::string(names[input_index]);
  return std::to_string(input_index -
                        manifest.node_types[manifest.find_input_index_type(input_index)].first_input_index);
}

std::string serialize_manifest(const Manifest& manifest) {
  nlohmann::json json = manifest;
  const uint64_t checksum = compute_checksum(dump_json(json, -1));
  json["checksum"] = checksum;
  return dump_json(json, 1) + "\n";
}

Manifest parse_manifest(std::string_view text, std::string_view source) {
  try {
    nlohmann::json json = nlohmann::json::parse(text);
    const int64_t version = json.at("version");
    require(version <= kStoreVersion,
            "{} has store version {}, and this shardsage reads up to version {}: use a newer shardsage",
            source, version, kStoreVersion);
    const uint64_t expected_checksum = json.at("checksum");
    json.erase("checksum");
    require(compute_checksum(dump_json(json, -1)) == expected_checksum,
            "{} is corrupt: it does not match its checksum", source);
    Manifest manifest = json;
    if (manifest.node_types.empty()) add_default_types(manifest);
    require(is_consistent(manifest), "{} is corrupt: its node, partition or chunk counts are inconsistent",
            source);
    return manifest;
  } catch (const nlohmann::json::exception& error) {
    fail("{} is corrupt: {}", source, error.what());
  }
}

}  // namespace shardsage
