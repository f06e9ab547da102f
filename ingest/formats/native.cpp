#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/sparse.h>
#include <shardsage/ingest/formats/array_members.h>
#include <shardsage/ingest/formats/json_lists.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/formats/read_tracker.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/zip.h>

#include <future>

namespace shardsage::ingest {
namespace {

// The accepted file stems for each array.
constexpr std::string_view kEdgeStems = "edges edgeindex edgelist";
constexpr std::string_view kAdjacencyStems = "adj adjmatrix adjacency adjfull a";
constexpr std::string_view kWeightStems = "weights edgeweight edgeweights weight";
constexpr std::string_view kFeatureStems =
    "features nodefeatures nodefeat nodefeats feats feat attrmatrix attr x";
constexpr std::string_view kLabelStems = "labels nodelabels nodelabel label target targets y";

void set_edges_from_adjacency(const CooMatrix& matrix, ArrayGraph& graph) {
  require(matrix.row_count == matrix.column_count, "{} is {} by {}; an adjacency matrix must be square",
          matrix.name, matrix.row_count, matrix.column_count);
  const int64_t count = std::ssize(matrix.values);
  graph.node_count = matrix.row_count;
  graph.edges = make_spooled_array(matrix.name, {2, count}, {&matrix.rows, &matrix.columns});
  if (std::ranges::count(matrix.values, 1.0F) < count)
    graph.weights = make_spooled_array(matrix.name, {count}, {&matrix.values});
}

NpyArray densify_labels(const CooMatrix& matrix) {
  require(matrix.column_count <= kMaxClasses && matrix.row_count * matrix.column_count <= kMaxLabelMatrixSize,
          "{} has {} labels for each of {} nodes, which exceeds the limit", matrix.name, matrix.column_count,
          matrix.row_count);
  std::vector<float> values(matrix.row_count * matrix.column_count);
  for (size_t i = 0; i < matrix.values.size(); ++i)
    values[matrix.rows[i] * matrix.column_count + matrix.columns[i]] = matrix.values[i];
  return make_spooled_array(matrix.name, {matrix.row_count, matrix.column_count}, {&values});
}

void read_edge_arrays(const InputDirectory& directory, const ArrayMembers& members, ArrayGraph& graph) {
  graph.edges = members.open_array(kEdgeStems);
  if (graph.edges) {
    graph.weights = members.open_array(kWeightStems);
  } else if (const std::optional<CooMatrix> matrix = members.read_sparse_matrix(kAdjacencyStems)) {
    set_edges_from_adjacency(*matrix, graph);
  } else if (const std::optional<ByteSource> npz = members.open_member(kAdjacencyStems, "npz")) {
    set_edges_from_adjacency(read_scipy_matrix(open_zip(*npz)), graph);
  } else if (is_scipy_matrix(directory)) {
    set_edges_from_adjacency(read_scipy_matrix(directory), graph);
  }
}

// The edges and the features are the largest members of an archive, so they are decompressed in parallel.
void read_edges_and_features(const InputDirectory& directory, const ArrayMembers& members,
                             ArrayGraph& graph) {
  std::optional<ByteSource> source;
  if (const std::optional<CooMatrix> matrix = members.read_sparse_matrix(kFeatureStems)) {
    graph.features = {matrix->name, matrix->row_count, make_sparse_features(*matrix)};
  } else {
    source = members.open_member(kFeatureStems);
    if (!source) source = members.open_member(kFeatureStems, "npz");
  }
  if (!source) return read_edge_arrays(directory, members, graph);
  auto features = std::async(std::launch::async, [&] { return read_feature_matrix(*source); });
  read_edge_arrays(directory, members, graph);
  graph.features = features.get();
}

// For optional arrays: returns nullopt if the member is missing or pickled.
std::optional<NpyArray> open_unless_pickled(const ReadTracker& tracker, const ArrayMembers& members,
                                            std::string_view stems) {
  const std::string path = members.find_path(stems);
  if (path.empty() || !NpyArray::has_supported_dtype(tracker.untracked_directory().open_file(path)))
    return std::nullopt;
  return members.open_array(stems);
}

// GraphSAINT's role.json lists the nodes of each split.
void read_json_splits(const ByteSource& source, ArrayGraph& graph) {
  const JsonLists lists = read_json_lists(source, R"("tr", "va" and "te" to lists of node ids)");
  for (InputIndex row = 0; row < lists.row_count(); ++row) {
    const std::string_view key = lists.keys.names()[row];
    const auto named = std::ranges::find_if(kSplits, [&](Split split) {
      return key == get_split_name(split).substr(0, 2) || parse_split(key) == split;
    });
    require(named != kSplits.end(), R"({} has the key {}; expected "tr", "va" or "te")", source.name,
            quote_for_message(key));
    const std::vector<double> nodes(lists[row].begin(), lists[row].end());
    graph.splits.emplace(*named, make_spooled_array(source.name, {std::ssize(nodes)}, {&nodes}));
  }
}

}  // namespace

bool is_native(const InputDirectory& directory) {
  const ArrayMembers members(directory);
  // Beside OGB's raw/ directory, train_edges.npy only defines the split.
  return !members.find_path(kEdgeStems).empty() ||
         (!members.find_path("trainedges").empty() && !is_ogb(directory)) ||
         !members.find_path(kAdjacencyStems, "indptrnpy").empty() ||
         !members.find_path(kAdjacencyStems, "npz").empty() || is_scipy_matrix(directory);
}

Dataset read_native(const InputDirectory& input_directory, const InputOptions& options) {
  const ReadTracker tracker(input_directory);
  const InputDirectory& directory = tracker.directory();
  const ArrayMembers members(directory);
  ArrayGraph graph{.layout = "arrays in " + directory.name()};
  (options.features.empty() ? read_edges_and_features : read_edge_arrays)(directory, members, graph);
  const std::optional<CooMatrix> label_matrix = members.read_sparse_matrix(kLabelStems);
  graph.labels = label_matrix ? densify_labels(*label_matrix) : members.open_array(kLabelStems);
  if (!graph.labels) graph.json_labels = directory.find_file({"class_map.json"});
  graph.node_names = open_unless_pickled(tracker, members, "nodenames nodeids");
  graph.class_names = open_unless_pickled(tracker, members, "classnames");
  members.add_splits(graph);
  if (graph.splits.empty() && directory.has_file("role.json"))
    read_json_splits(directory.open_file("role.json"), graph);
  Dataset dataset = assemble_dataset(std::move(graph), options);
  tracker.report_unread(options, dataset);
  return dataset;
}

}  // namespace shardsage::ingest
