// DGL's CSVDataset: a meta.yaml names a table for each node type and each edge type, and their id columns.
#include <shardsage/base/error.h>
#include <shardsage/ingest/schema/yaml.h>
#include <yaml-cpp/yaml.h>

namespace shardsage::ingest {
namespace {

std::string get_yaml_string(const YAML::Node& entry, const char* key, const char* default_value) {
  return entry[key] ? entry[key].as<std::string>() : default_value;
}

Schema translate_dgl_meta(const YAML::Node& meta, const ByteSource& source) {
  Schema schema;
  const auto for_each_table = [&](const char* key, auto& entries, const auto& visit) {
    const YAML::Node list = meta[key];
    require(list && list.IsSequence() && list.size() > 0, "{} has no list of {}", source.name, key);
    for (const YAML::Node& table : list) {
      auto& entry = entries.emplace_back();
      entry.file =
          Path(source.name).parent_path() / Path(table["file_name"].as<std::string>()).lexically_normal();
      entry.delimiter = get_yaml_string(meta, "separator", ",");
      visit(table, entry);
    }
  };
  for_each_table("node_data", schema.nodes, [](const YAML::Node& table, NodeSchema& entry) {
    entry.name = get_yaml_string(table, "ntype", "_V");
    entry.id_column = get_yaml_string(table, "node_id_field", "node_id");
  });
  for_each_table("edge_data", schema.edges, [&](const YAML::Node& table, EdgeSchema& entry) {
    const auto names = table["etype"]
                           ? table["etype"].as<std::array<std::string, 3>>()
                           : std::array<std::string, 3>{schema.nodes[0].name, "_E", schema.nodes[0].name};
    // One relation name may occur between several pairs of node types.
    const bool is_taken = std::ranges::count(schema.edges, names[1], &EdgeSchema::name) > 0;
    entry.name = is_taken ? fmt::format("{}:{}:{}", names[0], names[1], names[2]) : names[1];
    entry.endpoint_types = {names[0], names[2]};
    entry.endpoint_columns = {get_yaml_string(table, "src_id_field", "src_id"),
                              get_yaml_string(table, "dst_id_field", "dst_id")};
  });
  return schema;
}

}  // namespace

Schema parse_dgl_meta(const ByteSource& source, const InputOptions& options) {
  constexpr int64_t kMaxBytes = 1 << 16;
  try {
    Schema schema = translate_dgl_meta(YAML::Load(read_all(source, kMaxBytes)), source);
    schema.options = options;
    return schema;
  } catch (const YAML::Exception& error) {
    fail("{} does not describe a DGL dataset: {}", source.name, error.what());
  }
}

}  // namespace shardsage::ingest
