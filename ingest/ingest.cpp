// Detects the input layout, dispatches to its reader, and adds the summary notes.
#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/assembly/read_schema.h>
#include <shardsage/ingest/formats/array_graph.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/labels/time_split.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/schema/directory.h>
#include <shardsage/ingest/schema/yaml.h>
#include <shardsage/ingest/summary.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/id_table.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/zip.h>

namespace shardsage {
namespace ingest {
namespace {

struct Input {
  Dataset dataset;
  Schema schema;
};

bool is_archive(std::string_view path) {
  return get_file_type(path) == "zip" || get_file_type(path) == "npz";
}
bool is_yaml(std::string_view path) { return get_file_type(path) == "yaml" || get_file_type(path) == "yml"; }

Input finish_arrays(Dataset dataset, const InputOptions& options) {
  finalize_splits(dataset, options, split_by_time(dataset, options));
  return {std::move(dataset), {.options = options}};
}

// An edge array needs no join on ids if its values are the rows of the other arrays.
std::optional<ArrayGraph> find_array_graph(const Schema& schema) {
  const auto is_empty = [](const Path& path) { return path.empty(); };
  const size_t feature_file_count = schema.nodes.empty() || schema.nodes[0].features.empty() ? 0 : 1;
  if (schema.edges.size() != 1 || schema.list_files().size() != 1 + feature_file_count ||
      schema.nodes.size() > 1 || !std::ranges::all_of(schema.edges[0].endpoint_types, is_empty))
    return {};
  const ByteSource edges = schema.open_file(schema.edges[0].file);
  if (!is_npy(edges)) return {};
  ArrayGraph graph{.layout = "an edge array in " + edges.name, .edges = NpyArray(edges)};
  if (feature_file_count > 0) {
    const ByteSource features = schema.open_file(schema.nodes[0].features);
    if (!is_matrix_file(features)) return {};
    graph.features = read_feature_matrix(features);
  }
  if (graph.edges->is_text() || (!graph.features && !are_ids_row_indices(*graph.edges))) return {};
  return graph;
}

Input read_directory(const InputDirectory& wrapped, const InputOptions& options);

Input read_tables(Schema schema) {
  apply_table_options(schema);
  if (schema.edges.size() == 1 && is_archive(schema.edges[0].file.native())) {
    InputOptions remaining_options = schema.options;
    remaining_options.edges.clear();
    Input input = read_directory(open_zip(schema.open_file(schema.edges[0].file)), remaining_options);
    input.schema.options.edges = schema.options.edges;
    report_unread_files(
        {.options = {.split_column = "none"}, .edges = schema.edges, .archive = schema.archive},
        input.dataset);
    return input;
  }
  if (std::optional<ArrayGraph> graph = find_array_graph(schema)) {
    Dataset dataset = assemble_dataset(std::move(*graph), schema.options);
    report_unread_files(schema, dataset);
    return finish_arrays(std::move(dataset), schema.options);
  }
  Dataset dataset = read_schema(schema);
  return {std::move(dataset), std::move(schema)};
}

Input read_input(const InputOptions& options);

Input read_yaml(const ByteSource& source, const InputOptions& options,
                std::optional<InputDirectory> directory = {}) {
  Schema schema = parse_schema(source, options);
  schema.archive = std::move(directory);
  if (schema.has_tables()) return read_tables(std::move(schema));
  const Path& data = schema.options.data;
  require(!is_yaml(data.native()) && (data.empty() || !exists(data / "graph.yaml")),
          "{}: data names {}, which is a schema itself", source.name, data.string());
  return read_input(schema.options);
}

// In DGL's CSV layout, the rows of a data set of several graphs differ in graph_id.
void reject_several_graphs(const Schema& schema) {
  const Table table = open_parts(schema.edges[0].file, schema.list_parts(schema.edges[0].file), {});
  const std::optional<int> column = find_column(table, "graph_id");
  if (!column) return;
  IdTable graph_ids;
  for_each_batch(table, {*column}, [&](const RowBatch& rows) {
    graph_ids.add(rows.columns[*column]);
    require(graph_ids.size() <= 1, "{} has several graphs in its column graph_id; only one is supported",
            table.name);
  });
}

void reject_npz_without_edges(const InputDirectory& npz) {
  for (const std::string& path : npz.list_paths()) {
    require(!path.ends_with(".npy") || NpyArray::has_supported_dtype(npz.open_file(path)),
            "{} has no edges: its member {} is pickled, and nothing is unpickled; load it in Python, and "
            "save the "
            "edges as an integer array of shape (2, E) named edges",
            npz.name(), path);
  }
  fail("{} has no edges, edge_index or adj_indptr among its members: {}", npz.name(),
       fmt::join(npz.list_paths(), ", "));
}

Input read_directory(const InputDirectory& wrapped, const InputOptions& options) {
  const InputDirectory directory = wrapped.strip_root_directory();
  if (directory.has_file("graph.yaml"))
    return read_yaml(directory.open_file("graph.yaml"), options, directory);
  const bool labels_in_table = directory.has_file("edges.npy") && !directory.has_file("labels.npy") &&
                               (!options.nodes.empty() || has_node_table(directory));
  if (is_native(directory) && !labels_in_table)
    return finish_arrays(read_native(directory, options), options);
  if (is_ogb(directory)) return finish_arrays(read_ogb(directory, options), options);
  if (directory.has_file("meta.yaml")) {
    ByteSource meta = directory.open_file("meta.yaml");
    meta.name = directory.name() + "/meta.yaml";
    Schema schema = parse_dgl_meta(meta, options);
    schema.archive = directory;
    reject_several_graphs(schema);
    return read_tables(std::move(schema));
  }
  if (get_file_type(directory.name()) == "npz") reject_npz_without_edges(directory);
  return read_tables(detect_files(directory, options));
}

Input read_input(const InputOptions& options) {
  require(!options.data.empty() || !options.edges.empty(), "no input graph: specify {} or {}", "DATA"_option,
          "edges"_option);
  if (is_yaml(options.data.native())) return read_yaml(open_file_source(options.data), options);
  if (std::filesystem::is_directory(options.data))
    return read_directory(InputDirectory::from_path(options.data), options);
  if (is_archive(options.data.native()))
    return read_directory(open_zip(open_file_source(options.data)), options);
  return read_tables(make_single_table_schema(options, options.data));
}

std::string explain_unused_option(std::string_view key) {
  if (key == "split-seed")
    return "it seeds a random split, and this input has a predefined split, times or no labels";
  if (key == "split") return "it selects among predefined splits of labeled nodes or of edges";
  if (key == "valid-from" || key == "test-from") return "it requires times, and no predefined split";
  if (key == "feature-rows") return fmt::format("it requires a matrix for {}", "features"_option);
  if (key == "id-column" || key == "label-column" || key == "feature-columns")
    return fmt::format("it needs a node table; specify one with {}", "nodes"_option);
  return "the input has no table or column that it applies to";
}

// An option is rejected unless a reader has declared it applicable, so that a newly added option is never
// silently ignored.
void reject_unused_options(const InputOptions& options, Dataset& dataset, const std::string& name) {
  dataset.applicable_options.insert({"data", "edges", "nodes", "features", "directed"});
  const nlohmann::json values = options;
  for (const std::string& key : options.list_changed_options({})) {
    const bool disables_detection = values[key] == "none" || values[key] == nlohmann::json::array({"none"});
    require(dataset.applicable_options.contains(key) || options.inherited_options.contains(key) ||
                disables_detection,
            "{} has no effect on {}: {}", OptionName{key}, name, explain_unused_option(key));
  }
}

Input read_and_check(const InputOptions& options) {
  Input input = read_input(options);
  const std::string name = options.data.empty() ? options.edges : options.data;
  require(input.dataset.node_count > 0, "{} has no nodes", name);
  add_summary_notes(input.dataset);
  reject_unused_options(input.schema.options, input.dataset, name);
  return input;
}

}  // namespace

std::string get_file_type(std::string_view path) {
  const std::string type = normalize_name(Path(path).extension().string());
  return type == "gz" || type == "bz2" || type == "zst"
             ? normalize_name(Path(path).stem().extension().string())
             : type;
}

bool is_matrix_file(const ByteSource& source) {
  return get_file_type(source.name) == "npz" || is_npy(source);
}

}  // namespace ingest

std::vector<Path> InputOptions::list_paths() const {
  std::vector<Path> paths{data, edges, nodes, features};
  std::erase(paths, Path());
  const Path schema = ingest::is_yaml(data.native()) ? data : data / "graph.yaml";
  std::error_code error;
  if (!data.empty() && is_regular_file(schema, error)) {
    const ingest::Schema parsed = ingest::parse_schema(ingest::open_file_source(schema), {});
    std::ranges::copy(parsed.list_files(), std::back_inserter(paths));
    for (const Path& path :
         {parsed.options.data, parsed.options.edges, parsed.options.nodes, parsed.options.features}) {
      if (!path.empty()) paths.push_back(path);
    }
  }
  std::vector<Path> expanded_paths;
  for (const Path& path : paths) {
    const size_t count = expanded_paths.size();
    if (!exists(path, error)) {
      for (const ingest::PartFile& part : ingest::list_part_files(path))
        expanded_paths.emplace_back(part.path);
    }
    if (expanded_paths.size() == count) expanded_paths.push_back(path);
  }
  return expanded_paths;
}

bool would_read_new_file(const Path& directory, const Path& name) {
  if (exists(directory / "graph.yaml")) return false;
  if (exists(directory / "edges.npy") && exists(directory / "labels.npy") && name.extension() != ".npy")
    return false;
  const ingest::FileRole role = ingest::infer_file_role(name, ingest::get_file_type(name.native()));
  return role != ingest::FileRole::ignored && role != ingest::FileRole::unknown;
}

Dataset read_dataset(const InputOptions& options) { return ingest::read_and_check(options).dataset; }

std::string describe_schema(const InputOptions& options) {
  return ingest::format_schema(ingest::read_and_check(options).schema);
}

}  // namespace shardsage
