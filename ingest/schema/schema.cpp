#include <shardsage/base/error.h>
#include <shardsage/ingest/schema/schema.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>

namespace shardsage::ingest {
namespace {

char parse_delimiter(std::string_view text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  require(text.size() == 1 && text != "\"" && text != "\n" && text != "\r" &&
              static_cast<uint8_t>(text[0]) < 0x80,
          "{} is {}; expected one character, tab or space", "delimiter"_option, quote_for_message(text));
  return text[0];
}

OrderedMap parse_column_types(const std::vector<std::string>& entries) {
  OrderedMap types;
  for (const std::string& entry : entries) {
    const size_t separator = entry.rfind('=');
    require(separator != entry.npos, "{} has {}; expected column=type, such as zip=category",
            "column-types"_option, quote_for_message(entry));
    types.emplace_back(entry.substr(0, separator), entry.substr(separator + 1));
  }
  return types;
}

// Applies options to the only entry of a kind. If there is none, read_dataset() reports them as unused.
template <class Entry>
class OptionCopier {
 public:
  OptionCopier(std::vector<Entry>& entries, const InputOptions& options) : options_(options) {
    for (Entry& entry : entries) {
      if (!entry.file.empty() || entries.size() == 1) entries_.push_back(&entry);
    }
  }

  template <class Value, class GetField>
  void operator()(OptionName option, const Value& value, const GetField& get_field) const {
    if (value.empty() || entries_.empty()) return;
    if (entries_.size() == 1) {
      std::invoke(get_field, *entries_[0]) = value;
      return;
    }
    require(options_.inherited_options.contains(std::string(option.key)),
            "{} could apply to {} tables; set it for one of them in the schema", option, entries_.size());
  }

 private:
  std::vector<Entry*> entries_;
  const InputOptions& options_;
};

}  // namespace

std::vector<PartFile> Schema::list_parts(const Path& file) const {
  std::error_code error;
  if (!archive || exists(file, error) || !file.native().starts_with(archive->name() + "/"))
    return list_part_files(file);
  const std::string member = file.native().substr(archive->name().size() + 1);
  std::vector<PartFile> parts;
  for (const std::string& path : archive->list_paths()) {
    const bool is_part = path.starts_with(member + "/") && is_part_file(path.substr(member.size() + 1));
    if (path != member && !is_part) continue;
    parts.push_back({archive->name() + "/" + path, is_part ? path.substr(member.size() + 1) : "",
                     [directory = *archive, path] { return directory.open_file(path); }});
  }
  std::ranges::sort(parts, natural_less, &PartFile::path);
  return parts.empty() ? list_part_files(file) : parts;
}

ByteSource Schema::open_file(const Path& file) const {
  const std::vector<PartFile> parts = list_parts(file);
  require(!parts.empty(), "{} names no files", file.string());
  return parts[0].open();
}

Table Schema::open_table(TableSchema& entry, OptionName header_option,
                         std::vector<std::string> column_names) const {
  TableOptions table_options{.header_option = header_option.str(), .names = std::move(column_names)};
  std::vector<std::string>& names = table_options.names;
  names.insert(names.end(), {entry.label_column, entry.split_column, entry.time_column});
  names.insert(names.end(), entry.feature_columns.begin(), entry.feature_columns.end());
  std::erase(names, "none");
  require(entry.header.empty() || parse_bool(entry.header), "{} is {}; expected yes or no", header_option,
          quote_for_message(entry.header));
  if (!entry.header.empty()) table_options.header = parse_bool(entry.header);
  if (!entry.delimiter.empty()) table_options.separators = parse_delimiter(entry.delimiter);
  if (!entry.skip_rows.empty()) table_options.skip_rows = parse_integer(entry.skip_rows).value_or(-1);
  require(table_options.skip_rows.value_or(0) >= 0, "{} is {}; expected a number of lines",
          "skip-rows"_option, quote_for_message(entry.skip_rows));
  Table table = open_parts(entry.file, list_parts(entry.file), table_options);
  if (table.delimiter) {
    entry.header = table.has_header ? "yes" : "no";
    entry.delimiter = table.delimiter == '\t'  ? "tab"
                      : table.delimiter == ' ' ? "space"
                                               : std::string(1, *table.delimiter);
  }
  return table;
}

std::vector<Path> Schema::list_files() const {
  std::vector<Path> files;
  const auto add_file = [&]<class Field>(const char*, const Field& field) {
    if constexpr (std::is_same_v<Field, Path>) {
      if (!field.empty()) files.push_back(field);
    }
  };
  for (const NodeSchema& entry : nodes) for_each_key(entry, add_file);
  for (const EdgeSchema& entry : edges) for_each_key(entry, add_file);
  if (targets) for_each_key(*targets, add_file);
  return files;
}

void apply_table_options(Schema& schema) {
  const InputOptions& options = schema.options;
  const OptionCopier set_node_key(schema.nodes, options);
  set_node_key("nodes"_option, options.nodes, &NodeSchema::file);
  set_node_key("features"_option, options.features, &NodeSchema::features);
  set_node_key("id-column"_option, options.id_column, &NodeSchema::id_column);
  set_node_key("feature-columns"_option, options.feature_columns, &NodeSchema::feature_columns);
  set_node_key("exclude-columns"_option, options.exclude_columns, &NodeSchema::exclude_columns);
  set_node_key("column-types"_option, parse_column_types(options.column_types), &NodeSchema::column_types);
  set_node_key("nodes-header"_option, options.nodes_header, &NodeSchema::header);
  set_node_key("feature-rows"_option, options.feature_rows, &NodeSchema::feature_rows);

  const OptionCopier set_edge_key(schema.edges, options);
  set_edge_key("edges"_option, options.edges, &EdgeSchema::file);
  set_edge_key("src-column"_option, options.src_column,
               [](EdgeSchema& edge) -> auto& { return edge.endpoint_columns[0]; });
  set_edge_key("dst-column"_option, options.dst_column,
               [](EdgeSchema& edge) -> auto& { return edge.endpoint_columns[1]; });
  set_edge_key("src-type"_option, options.src_type,
               [](EdgeSchema& edge) -> auto& { return edge.endpoint_types[0]; });
  set_edge_key("dst-type"_option, options.dst_type,
               [](EdgeSchema& edge) -> auto& { return edge.endpoint_types[1]; });
  set_edge_key("weight-column"_option, options.weight_column, &EdgeSchema::weight_column);
  set_edge_key("edge-type-column"_option, options.edge_type_column, &EdgeSchema::type_column);
  set_edge_key("edge-label-column"_option, options.edge_label_column, &EdgeSchema::label_column);
  set_edge_key("edge-feature-columns"_option, options.edge_feature_columns, &EdgeSchema::feature_columns);
  set_edge_key("edges-header"_option, options.edges_header, &EdgeSchema::header);

  if (!schema.targets) {
    set_node_key("label-column"_option, options.label_column, &NodeSchema::label_column);
  } else if (!options.label_column.empty()) {
    schema.targets->label_column = options.label_column;
  }

  const auto set_shared_keys = [&](TableSchema& entry) {
    if (entry.delimiter.empty()) entry.delimiter = options.delimiter;
    if (entry.skip_rows.empty() && options.skip_rows) entry.skip_rows = std::to_string(*options.skip_rows);
    if (entry.date_format.empty()) entry.date_format = options.date_format;
    if (!options.no_label.empty()) entry.no_label = options.no_label;
    if (options.time_column == "none") entry.time_column = "none";
    if (options.split_column != "none") return;
    entry.split_column = "none";
    entry.split_files = {};
  };
  std::ranges::for_each(schema.nodes, set_shared_keys);
  std::ranges::for_each(schema.edges, set_shared_keys);
  if (schema.targets) set_shared_keys(*schema.targets);
  for (NodeSchema& entry : schema.nodes) {
    if (options.time_column == "none") entry.time_from.clear();
  }
}

}  // namespace shardsage::ingest
