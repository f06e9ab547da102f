#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/formats/read_tracker.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/schema/directory.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {
namespace {

constexpr std::string_view kTableTypes = " csv tsv tab txt dat parquet pq ";

bool name_contains_any(const std::string& path, std::initializer_list<std::string_view> words) {
  const std::string name = normalize_name(path);
  return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != name.npos; });
}

// Returns the split that a file such as train.csv, val_idx.npy or test_edges.parquet lists.
std::optional<Split> parse_split_file_name(const std::string& name) {
  for (const std::string_view word : split(name, "_-. ")) {
    const Split split = parse_split(word).value_or(Split::none);
    if (split != Split::none) return split;
  }
  return {};
}

// Whether the files are parts of one table, by their names: part-0000.csv, 0.parquet, or the Parquet files
// below edges.parquet/ or day=1/.
bool are_part_files(const std::string& directory_name, const std::vector<Path>& files) {
  return !files.empty() && std::ranges::all_of(files, [&](const Path& file) {
    const std::string name = file.filename();
    const bool has_part_name = name.starts_with("part") || is_digit(name[0]) || name.starts_with("data_") ||
                               file.parent_path().native().find('=') != name.npos ||
                               contains_word(kTableTypes, get_file_type(directory_name));
    return has_part_name && contains_word(kTableTypes, get_file_type(name));
  });
}

// The top-level files and tables of part files, by the role that their names suggest.
std::map<FileRole, std::vector<std::string>> group_by_role(const InputDirectory& directory) {
  std::map<FileRole, std::vector<std::string>> groups;
  std::map<std::string, std::vector<Path>> subdirectories;
  for (const Path path : directory.list_paths()) {
    if (!path.has_parent_path()) {
      groups[infer_file_role(path, get_file_type(path.native()))].push_back(path);
    } else if (is_part_file(path)) {
      subdirectories[*path.begin()].push_back(path);
    }
  }
  for (const auto& [name, files] : subdirectories) {
    if (are_part_files(name, files))
      groups[infer_file_role(name, get_file_type(files[0].native()))].push_back(name);
  }
  return groups;
}

bool has_label_column(const Schema& schema, const Path& file) {
  if (!contains_word(kTableTypes, get_file_type(file.native()))) return false;
  const Table table = open_parts(file, schema.list_parts(file), {});
  return table.has_header && std::ranges::any_of(table.columns, [](const std::string& name) {
           return normalize_name(name) == "label" || normalize_name(name) == "class";
         });
}

void assign_split_files(const InputDirectory& directory, const std::vector<std::string>& names,
                        TableSchema& entry) {
  for (const std::string& name : names) {
    Path& file = entry.split_files[static_cast<int>(*parse_split_file_name(name)) - 1];
    require(file.empty(), "{} has both {} and {}; name the files in a schema, or ignore them with {}",
            directory.name(), file.filename().string(), name, "split-column"_option.with_value("none"));
    file = Path(directory.name()) / name;
  }
}

}  // namespace

FileRole infer_file_role(const std::string& name, const std::string& file_type) {
  using enum FileRole;
  if (name_contains_any(name, {"readme", "license", "licence"})) return ignored;
  if (contains_word(" edgelist edges el cites mtx graph metis ", file_type)) return edges;
  if (contains_word(" content nodes ", file_type)) return nodes;
  if (contains_word(" features feats feat emb ", file_type)) return features;
  if (file_type == "labels") return labels;
  if (file_type == "json") {
    if (name_contains_any(name, {"class", "label"})) return labels;
    return name_contains_any(name, {"meta", "config", "summary", "manifest", "role", "split", "idmap"})
               ? ignored
               : features;
  }
  const bool is_array = contains_word(" npy npz zip ", file_type);
  if (!is_array && !contains_word(kTableTypes, file_type)) return ignored;
  const bool names_edges = name_contains_any(name, {"edge", "links"});
  if (name_contains_any(name, {"feat", "attr"}) && !name_contains_any(name, {"edge"})) return features;
  if (parse_split_file_name(name) && name_contains_any(name, {"neg"})) return negative_edges;
  if (parse_split_file_name(name)) return names_edges ? edge_split : node_split;
  if (is_array) return name == "edges.npy" ? edges : unknown;
  if (names_edges) return edges;
  if (name_contains_any(name, {"label", "target", "classes"})) return labels;
  return name_contains_any(name, {"node", "vertices", "vertex"}) ? nodes : unknown;
}

Schema make_single_table_schema(const InputOptions& options, const Path& edges) {
  Schema schema{.options = options};
  schema.edges.emplace_back().file = edges;
  schema.edges[0].name = "edges";
  if (!options.nodes.empty() || !options.features.empty()) schema.nodes.emplace_back();
  return schema;
}

bool has_node_table(const InputDirectory& directory) {
  const auto groups = group_by_role(directory);
  return groups.contains(FileRole::nodes) || groups.contains(FileRole::labels);
}

Schema detect_files(const InputDirectory& directory, const InputOptions& options) {
  using enum FileRole;
  Schema schema = make_single_table_schema(options, directory.name());
  schema.archive = directory;
  std::vector<Path> data_files;
  std::ranges::copy_if(directory.list_paths(), std::back_inserter(data_files), is_part_file);
  // A subdirectory that is not a partition, such as edges/ beside nodes/, is a table of its own.
  const auto is_in_own_table = [](const Path& file) {
    return file.has_parent_path() && file.begin()->native().find('=') == std::string::npos;
  };
  if (are_part_files(directory.name(), data_files) && std::ranges::none_of(data_files, is_in_own_table))
    return schema;

  auto groups = group_by_role(directory);
  // The only table is the edges, whatever its name. So are the training edges, beside the other splits.
  for (const FileRole role : {unknown, edge_split, node_split}) {
    if (!groups[edges].empty()) break;
    const auto train = std::ranges::find(groups[role], Split::train, parse_split_file_name);
    if (groups[role].size() == 1) {
      groups[edges].swap(groups[role]);
    } else if (role != unknown && train != groups[role].end()) {
      groups[edges] = {*train};
      groups[role].erase(train);
      if (role == node_split) groups[edge_split].swap(groups[node_split]);
    }
  }
  // If there is a separate label table, the node table provides the features.
  const bool has_label_table = !groups[labels].empty();
  if (has_label_table && groups[features].empty()) groups[features].swap(groups[nodes]);
  groups[nodes].insert(groups[nodes].end(), groups[labels].begin(), groups[labels].end());
  const auto get_single_file = [&](FileRole role, const Path& explicit_path, OptionName option) {
    if (groups[role].empty() || !explicit_path.empty()) return explicit_path;
    require(groups[role].size() == 1, "{} has {}; choose one with {}, or describe them in a graph.yaml",
            directory.name(), fmt::join(groups[role], ", "), option);
    return Path(directory.name()) / groups[role][0];
  };
  schema.edges[0].file = get_single_file(edges, options.edges, "edges"_option);
  require(!schema.edges[0].file.empty(),
          "{} has no recognized layout: it contains no graph.yaml, no edges.npy and no table with 'edge' in "
          "its name; "
          "specify the edge file with {}",
          directory.name(), "edges"_option);
  require(!options.edges.empty() || get_file_type(schema.edges[0].file.native()) != "npy" ||
              name_contains_any(schema.edges[0].file.filename(), {"edge"}),
          "{} has no edges.npy", directory.name());
  NodeSchema node;
  node.file = get_single_file(nodes, options.nodes, "nodes"_option);
  node.features = get_single_file(features, options.features, "features"_option);
  if (options.nodes.empty() && options.features.empty() && !node.features.empty() &&
      has_label_column(schema, node.features)) {
    require(node.file.empty() || !has_label_table || !options.label_column.empty(),
            "both {} and {} have labels; choose the table of labels with {}", node.features.string(),
            node.file.string(), "nodes"_option);
    if (node.file.empty()) std::swap(node.file, node.features);
  }
  if (options.split_column.empty()) {
    assign_split_files(directory, groups[edge_split], schema.edges[0]);
    if (!node.file.empty()) assign_split_files(directory, groups[node_split], node);
    for (const std::string& name : groups[negative_edges]) {
      const Split split = *parse_split_file_name(name);
      if (split != Split::train)
        schema.edges[0].negative_files[int{split == Split::test}] = Path(directory.name()) / name;
    }
  }
  if (!node.file.empty() || !node.features.empty()) schema.nodes = {node};
  return schema;
}

void report_unread_files(const Schema& schema, Dataset& dataset) {
  if (!schema.archive) return;
  const ReadTracker tracker(*schema.archive);
  const Path root = absolute(Path(schema.archive->name())).lexically_normal();
  std::vector<Path> read_paths = {"graph.yaml", "meta.yaml"};
  for (const Path& file : schema.list_files()) {
    for (const PartFile& part : schema.list_parts(file))
      read_paths.push_back(absolute(Path(part.path)).lexically_normal().lexically_relative(root));
  }
  std::ranges::copy_if(schema.archive->list_paths(), std::back_inserter(read_paths),
                       [](const Path& path) { return path.filename() == "_SUCCESS"; });
  for (const Path& path : read_paths) tracker.directory().find_file({path.native()});
  InputOptions options = schema.options;
  // A schema says which split to use, whatever other files lie beside it.
  if (schema.archive->has_file("graph.yaml")) options.split_column = "none";
  tracker.report_unread(options, dataset);
}

}  // namespace shardsage::ingest
