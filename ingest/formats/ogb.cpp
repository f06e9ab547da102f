// In OGB's raw layout, a node's id is its row index, tables have no header, and each edge is listed once.
#include <shardsage/ingest/formats/array_members.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/formats/ogb_files.h>
#include <shardsage/ingest/formats/read_tracker.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/zip.h>

namespace shardsage::ingest {
namespace {

bool has_ogb_csv(const InputDirectory& directory, const std::string& stem) {
  return directory.has_file(stem + ".csv.gz") || directory.has_file(stem + ".csv");
}

// `report` receives the applicable options.
ArrayGraph read_ogb_arrays(const OgbArrays& arrays, std::string_view name, bool is_binary,
                           const InputOptions& options, Dataset& report) {
  ArrayGraph graph{.layout = fmt::format("OGB in {}", name),
                   .node_count = arrays.read_count(is_binary ? "num_nodes_list" : "num-node-list"),
                   .edges = arrays.read_array<int64_t>(is_binary ? "edge_index" : "edge"),
                   .edges_in_pairs = !is_binary,
                   .weights = arrays.read_weights(options, report)};
  require(graph.node_count && graph.edges, "{} has no {}", name,
          is_binary ? "num_nodes_list and edge_index in raw/data.npz" : "raw/num-node-list.csv.gz");
  if (const std::optional<NpyArray> features = arrays.read_array<float>("node-feat"))
    graph.features = make_dense_features(*features);
  check_node_count(name, *graph.node_count,
                   graph.edges->size() + (graph.features ? graph.features->row_count : 0));
  graph.labels = arrays.read_array<double>("node-label");
  graph.node_times = arrays.read_node_times(options, report);
  if (options.edges.empty())
    graph.edge_columns = arrays.read_edge_columns(graph.edges->size() / 2, options, report);
  return graph;
}

Dataset read_untyped_ogb(const InputDirectory& directory, const InputOptions& options) {
  std::optional<ReadTracker> archive;
  if (directory.has_file("raw/data.npz")) archive.emplace(open_zip(directory.open_file("raw/data.npz")));
  Dataset report;
  ArrayGraph graph =
      read_ogb_arrays(archive ? OgbArrays(archive->directory(), "") : OgbArrays(directory, "raw/"),
                      directory.name(), archive.has_value(), options, report);
  if (const std::optional<ByteSource> labels = directory.find_file({"raw/node-label.npz"}))
    graph.labels = NpyArray(open_zip(*labels).open_file("node_label.npy"));
  InputOptions remaining_options = options;
  if (const std::string split_directory = select_ogb_split(directory, options.split);
      !split_directory.empty()) {
    remaining_options.split = 0;
    graph.layout += ", with " + split_directory;
    for (const Split split : kSplits) {
      if (const auto nodes =
              OgbArrays(directory, split_directory + "/").read_array<int64_t>(get_split_name(split)))
        graph.splits.emplace(split, *nodes);
    }
  }
  ArrayMembers(directory).add_splits(graph);
  Dataset dataset = assemble_dataset(std::move(graph), remaining_options);
  dataset.applicable_options.merge(report.applicable_options);
  if (archive) archive->report_unread(options, dataset);
  return dataset;
}

}  // namespace

bool is_ogb(const InputDirectory& directory) {
  require(!directory.has_file("raw/edge_index_dict.npz"),
          "{} is in OGB's binary layout for typed graphs, which is not supported; describe its arrays in a "
          "graph.yaml",
          directory.name());
  return has_ogb_csv(directory, "raw/edge") || has_ogb_csv(directory, "raw/triplet-type-list") ||
         directory.has_file("raw/data.npz");
}

Dataset read_ogb(const InputDirectory& directory, const InputOptions& options) {
  const ReadTracker tracker(directory);
  Dataset dataset = has_ogb_csv(directory, "raw/triplet-type-list")
                        ? read_typed_ogb(tracker.directory(), options)
                        : read_untyped_ogb(tracker.directory(), options);
  tracker.report_unread(options, dataset);
  for (const std::string& path : directory.list_paths()) {
    if (dataset.edge_splits.empty() && path.starts_with("split/") && path.ends_with("train.pt"))
      add_note(dataset,
               "check the split: {} is pickled, so it is not used; save its edges as valid_edges.npy and "
               "test_edges.npy",
               path);
  }
  return dataset;
}

}  // namespace shardsage::ingest
