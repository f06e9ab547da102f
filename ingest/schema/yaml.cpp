#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/schema/yaml.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>
#include <shardsage/io/text.h>
#include <shardsage/io/utf.h>
#include <yaml-cpp/yaml.h>

#include <set>

namespace shardsage::ingest {
namespace {

bool is_path_option(std::string_view key) {
  return key == "data" || key == "edges" || key == "nodes" || key == "features";
}

class SchemaParser {
 public:
  explicit SchemaParser(std::string file) : file_(std::move(file)) {}

  Schema parse(const YAML::Node& root, const InputOptions& overrides) const {
    Schema schema;
    nlohmann::json options = InputOptions();
    for_each_entry(root, [&](const std::string& key, const YAML::Node& value) {
      if (key == "nodes" && !value.IsScalar()) return read_tables(value, schema.nodes);
      if (key == "edges" && !value.IsScalar()) return read_tables(value, schema.edges);
      if (key == "targets") return read_table(value, schema.targets.emplace());
      check(value, options.contains(key),
            "the key {} is unknown; expected nodes, edges, targets or an input option",
            quote_for_message(key));
      read_option(key, value, options[key]);
    });
    const nlohmann::json override_values = overrides;
    for (const std::string& key : overrides.list_changed_options({.data = overrides.data}))
      options[key] = override_values[key];
    schema.options = overrides;
    options.get_to(schema.options);
    require(schema.has_tables() == schema.options.data.empty() || !schema.options.edges.empty(),
            "{} must have either tables under nodes and edges, or data", file_);
    return schema;
  }

 private:
  template <class... Args>
  void check(const YAML::Node& node, bool condition, fmt::format_string<Args...> format,
             Args&&... args) const {
    if (!condition)
      fail("{}, line {}: {}", file_, std::max(1, node.Mark().line + 1),
           fmt::format(format, std::forward<Args>(args)...));
  }

  template <class Visit>
  void for_each_entry(const YAML::Node& map, const Visit& visit) const {
    check(map, map.IsMap() || map.IsNull(), "expected keys with values");
    std::set<std::string> keys;
    for (const auto& entry : map) {
      std::string key;
      read_value(entry.first, key);
      check(entry.first, keys.insert(key).second, "the key {} occurs twice", quote_for_message(key));
      visit(key, entry.second);
    }
  }

  void read_value(const YAML::Node& node, std::string& text) const {
    check(node, node.IsScalar() && is_utf8(node.Scalar()), "expected a single value in UTF-8");
    text = node.Scalar();
  }

  void read_value(const YAML::Node& node, Path& path) const {
    std::string text;
    read_value(node, text);
    path = Path(file_).parent_path() / (text.starts_with("./") ? text.substr(2) : text);
  }

  void read_value(const YAML::Node& node, std::vector<std::string>& list) const {
    if (!node.IsSequence()) return read_value(node, list.emplace_back());
    for (const YAML::Node& item : node) read_value(item, list.emplace_back());
    if (list.empty()) list = {"none"};
  }

  void read_value(const YAML::Node& node, OrderedMap& map) const {
    for_each_entry(node, [&](const std::string& key, const YAML::Node& value) {
      read_value(value, map.emplace_back(key, "").second);
    });
  }

  // `option` holds the default, whose type says how to read the text.
  void read_option(const std::string& key, const YAML::Node& node, nlohmann::json& option) const {
    const auto read_as = [&](auto value) {
      read_value(node, value);
      return value;
    };
    if (is_path_option(key)) {
      option = read_as(Path());
    } else if (option.is_array()) {
      option = read_as(std::vector<std::string>());
    } else if (option.is_string()) {
      option = read_as(std::string());
    } else if (option.is_boolean()) {
      option = node.as<bool>();
    } else {
      option = node.as<uint64_t>();
    }
  }

  template <class Entry>
  void read_table(const YAML::Node& map, Entry& entry) const {
    for_each_entry(map, [&](const std::string& key, const YAML::Node& value) {
      std::vector<std::string_view> keys;
      for_each_key(entry, [&](std::string_view name, auto& field) {
        keys.push_back(name);
        if (name == key) read_value(value, field);
      });
      check(value, std::ranges::count(keys, key) > 0, "the key {} is unknown; expected one of {}",
            quote_for_message(key), fmt::join(keys, ", "));
    });
    check(map, std::is_same_v<Entry, NodeSchema> || !entry.file.empty(), "the table has no file");
  }

  template <class Entry>
  void read_tables(const YAML::Node& map, std::vector<Entry>& entries) const {
    for_each_entry(map, [&](const std::string& name, const YAML::Node& value) {
      check(value, !name.empty(), "a type must have a name");
      entries.emplace_back().name = name;
      read_table(value, entries.back());
    });
  }

  std::string file_;
};

template <class Entry>
YAML::Node make_table_node(const Entry& entry) {
  YAML::Node map(YAML::NodeType::Map);
  for_each_key(entry, [&]<class Field>(const char* key, const Field& field) {
    if (field.empty()) return;
    if constexpr (std::is_same_v<Field, Path>) {
      map[key] = absolute(field).string();
    } else if constexpr (std::is_same_v<Field, OrderedMap>) {
      YAML::Node entries(YAML::NodeType::Map);
      for (const auto& [name, value] : field) entries.force_insert(name, value);
      map[key] = entries;
    } else {
      map[key] = field;
      map[key].SetStyle(YAML::EmitterStyle::Flow);
    }
  });
  if (map.size() == 0) map.SetStyle(YAML::EmitterStyle::Flow);
  return map;
}

}  // namespace

Schema parse_schema(const ByteSource& source, const InputOptions& options) {
  constexpr int64_t kMaxBytes = 16 << 20;
  try {
    return SchemaParser(source.name)
        .parse(YAML::Load(read_all(transcode_to_utf8(source), kMaxBytes)), options);
  } catch (const YAML::Exception& error) {
    fail("{}, line {}: {}", source.name, std::max(1, error.mark.line + 1), error.msg);
  }
}

std::string format_schema(const Schema& schema) {
  const std::set<std::string> graph_options = {"directed",   "split",     "split-seed",
                                               "valid-from", "test-from", "fill-missing"};
  YAML::Node root(YAML::NodeType::Map);
  const nlohmann::json options = schema.options;
  // A path into an archive has no meaning outside it, so an archive is described by the options alone.
  const bool prints_tables =
      schema.has_tables() && (!schema.archive || exists(Path(schema.archive->name()) / ""));
  for (const std::string& key : schema.options.list_changed_options({})) {
    if (prints_tables && !graph_options.contains(key)) continue;
    root[key] = is_path_option(key) ? YAML::Node(absolute(options[key].get<Path>()).string())
                                    : YAML::Load(options[key].dump());
  }
  if (prints_tables) {
    for (const NodeSchema& entry : schema.nodes) root["nodes"][entry.name] = make_table_node(entry);
    for (const EdgeSchema& entry : schema.edges) root["edges"][entry.name] = make_table_node(entry);
    if (schema.targets) root["targets"] = make_table_node(*schema.targets);
  }
  return YAML::Dump(root) + "\n";
}

}  // namespace shardsage::ingest
