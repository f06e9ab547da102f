// OGB's raw layout for typed graphs, such as ogbn-mag. A node's id is its row index within its type.
#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/arrays/label_array.h>
#include <shardsage/ingest/formats/ogb_files.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/compression.h>
#include <shardsage/io/text.h>
#include <shardsage/io/unicode.h>

#include <algorithm>
#include <array>

namespace shardsage::ingest {
namespace {

// Reads a small table of names or counts, including any header row. It has at least one row.
std::vector<std::vector<std::string>> read_ogb_index(const InputDirectory& directory,
                                                     const std::string& stem) {
  const std::optional<ByteSource> source = find_ogb_csv(directory, stem);
  require(source.has_value(), "{} has no {}.csv.gz", directory.name(), stem);
  const std::string text = read_all(transcode_to_utf8(open_decompressed(*source)), kMaxLineBytes);
  std::vector<std::vector<std::string>> lines;
  for (const std::string_view line : split(text, "\r\n")) {
    const std::vector<std::string_view> cells = split(line, ",");
    lines.emplace_back();
    for (const std::string_view cell : cells) lines.back().push_back(normalize_nfc(cell, source->name));
    require(cells.size() == lines[0].size(), "{}, row {} has {} values, but the first row has {}",
            source->name, lines.size(), cells.size(), lines[0].size());
  }
  require(!lines.empty() && !lines[0].empty(), "{} is empty", source->name);
  return lines;
}

class TypedOgbReader {
 public:
  TypedOgbReader(const InputDirectory& directory, const InputOptions& options)
      : directory_(directory), options_(options) {}

  Dataset read() && {
    require(options_.edges.empty() && options_.nodes.empty() && options_.features.empty(),
            "{}, {} and {} cannot replace a file of the typed graph in {}", "edges"_option, "nodes"_option,
            "features"_option, directory_.name());
    const std::string split_directory = select_ogb_split(directory_, options_.split);
    add_note(dataset_, "layout: typed OGB in {}{}", directory_.name(),
             split_directory.empty() ? "" : ", with " + split_directory);
    dataset_.directed = options_.directed;
    read_node_types();
    read_relations();
    check_node_count(directory_.name(), dataset_.node_count, 2 * dataset_.edges.count + feature_row_count_);
    for (int32_t type = 0; type < std::ssize(dataset_.node_types); ++type) {
      read_node_times(type);
      if (read_labels(type) && !split_directory.empty() && options_.split_column != "none")
        read_splits(type, split_directory);
    }
    // These only list the subdirectories that exist.
    for (const std::string& stem :
         {std::string("raw/nodetype-has-label"), split_directory + "/nodetype-has-split"})
      find_ogb_csv(directory_, stem);
    return std::move(dataset_);
  }

 private:
  OgbArrays open_type_arrays(std::string_view parent, int32_t type) const {
    return {directory_, fmt::format("{}/{}/", parent, dataset_.node_types[type].name)};
  }

  void read_node_types() {
    const auto lines = read_ogb_index(directory_, "raw/num-node-dict");
    require(lines.size() == 2,
            "{}/raw/num-node-dict lists {} graphs; only single-graph datasets are supported",
            directory_.name(), lines.size() - 1);
    for (int32_t index = 0; index < std::ssize(lines[0]); ++index) {
      const int64_t count = parse_integer(lines[1][index]).value_or(-1);
      require(count >= 0 && count <= kMaxNodes - dataset_.node_count,
              "{}/raw/num-node-dict has the node count {} for the type {}", directory_.name(),
              quote_for_message(lines[1][index]), quote_for_message(lines[0][index]));
      first_indices_.push_back(dataset_.node_count);
      dataset_.node_count += count;
      dataset_.node_types.push_back({.name = lines[0][index], .node_count = count, .has_integer_ids = true});
      if (options_.feature_columns == std::vector<std::string>{"none"}) continue;
      if (const auto features = open_type_arrays("raw/node-feat", index).read_array<float>("node-feat")) {
        require_node_rows(*features, index);
        dataset_.node_types.back().features = make_dense_features(*features).features;
        feature_row_count_ += count;
      }
    }
  }

  void require_node_rows(const NpyArray& array, int32_t type) const {
    const NodeType& node_type = dataset_.node_types[type];
    require(array.row_count() == node_type.node_count,
            "{} has {} rows, but there are {} nodes of the type {}", array.name(), array.row_count(),
            node_type.node_count, quote_for_message(node_type.name));
  }

  int32_t find_node_type(const std::string& name) const {
    const auto found = std::ranges::find(dataset_.node_types, name, &NodeType::name);
    require(found != dataset_.node_types.end(),
            "{}/raw/triplet-type-list has the node type {}, which raw/num-node-dict lacks", directory_.name(),
            quote_for_message(name));
    return static_cast<int32_t>(found - dataset_.node_types.begin());
  }

  // Validates the ids within each endpoint's type, and converts them to input indices.
  EdgeList make_typed_edge_list(const NpyArray& pairs, const EdgeType& type) const {
    struct Endpoint {
      int64_t first_index;
      int64_t node_count;
      std::string type_name;
    };
    const auto describe_endpoint = [&](int32_t index) {
      return Endpoint{first_indices_[index], dataset_.node_types[index].node_count,
                      dataset_.node_types[index].name};
    };
    EdgeList edges = make_edge_list_from_pairs(pairs, kMaxNodes);
    edges.read = [read_ids = std::move(edges.read), name = pairs.name(),
                  endpoints = std::array{describe_endpoint(type.source_type),
                                         describe_endpoint(type.destination_type)}](int64_t begin,
                                                                                    const EdgeRange& out) {
      read_ids(begin, out);
      for (const int side : {0, 1}) {
        const Endpoint& endpoint = endpoints[side];
        const std::span<InputIndex> ids = side == 0 ? out.sources : out.destinations;
        for (size_t i = 0; i < ids.size(); ++i) {
          if (ids[i] >= endpoint.node_count)
            fail("{}: edge {} has node id {}, but there are {} nodes of the type {}", name, begin + i, ids[i],
                 endpoint.node_count, quote_for_message(endpoint.type_name));
          ids[i] = ids[i] + endpoint.first_index;
        }
      }
    };
    return edges;
  }

  void read_relations() {
    const auto triplets = read_ogb_index(directory_, "raw/triplet-type-list");
    require(triplets[0].size() == 3,
            "{}/raw/triplet-type-list has {} columns; expected the source type, the relation and the "
            "destination type",
            directory_.name(), triplets[0].size());
    std::vector<EdgeList> lists;
    std::vector<EdgeColumnArrays> groups;
    for (const std::vector<std::string>& triplet : triplets) {
      const std::string full_name = fmt::format("{}___{}___{}", triplet[0], triplet[1], triplet[2]);
      require(std::ranges::count(triplets, triplet) == 1, "{}/raw/triplet-type-list has {} twice",
              directory_.name(), full_name);
      const bool is_unique =
          std::ranges::count(triplets, triplet[1], [](const auto& other) { return other[1]; }) == 1;
      const EdgeType type{is_unique ? triplet[1] : full_name, find_node_type(triplet[0]),
                          find_node_type(triplet[2])};
      const OgbArrays arrays(directory_, "raw/relations/" + full_name + "/");
      const std::optional<NpyArray> pairs = arrays.read_array<int64_t>("edge");
      require(pairs.has_value(), "{} has no raw/relations/{}/edge.csv.gz", directory_.name(), full_name);
      EdgeList& edges = lists.emplace_back(make_typed_edge_list(*pairs, type));
      if (const std::optional<NpyArray> weights = arrays.read_weights(options_, dataset_))
        edges = attach_edge_weights(edges, *weights);
      groups.emplace_back(arrays.read_edge_columns(edges.count, options_, dataset_)).type = type;
    }
    dataset_.edges = concatenate_edge_lists(std::move(lists));
    assign_edge_columns(groups, dataset_);
  }

  void read_node_times(int32_t type) {
    const std::optional<NpyArray> array =
        open_type_arrays("raw/node-feat", type).read_node_times(options_, dataset_);
    if (!array) return;
    dataset_.node_times.resize(dataset_.node_count, kNoTime);
    std::ranges::copy(read_time_array(*array, dataset_.node_types[type].node_count),
                      dataset_.node_times.begin() + first_indices_[type]);
  }

  // Returns whether `type` has labels that the options select.
  bool read_labels(int32_t type) {
    if (!options_.label_column.empty() && options_.label_column != dataset_.node_types[type].name)
      return false;
    const std::optional<NpyArray> array =
        open_type_arrays("raw/node-label", type).read_array<double>("node-label");
    if (!array) return false;
    require(dataset_.labels.kind == LabelKind::none,
            "{} has labels for several node types; select one, as in {}", directory_.name(),
            "label-column"_option.with_value(dataset_.node_types[type].name));
    require_node_rows(*array, type);
    dataset_.applicable_options.insert("label-column");
    Labels& labels = dataset_.labels = read_array_labels(*array, options_, dataset_);
    const auto pad_rows = [&](auto& values, int64_t row_length, auto missing) {
      values.insert(values.begin(), first_indices_[type] * row_length, missing);
      values.resize(dataset_.node_count * row_length, missing);
    };
    if (labels.kind == LabelKind::classes) {
      pad_rows(labels.classes, 1, -1);
    } else {
      check_label_matrix_size(dataset_.node_count, std::ssize(labels.names), {.origin = array->name()});
      pad_rows(labels.values, std::ssize(labels.names), kMissingLabel);
    }
    return true;
  }

  void read_splits(int32_t type, const std::string& split_directory) {
    Dataset type_nodes{.node_count = dataset_.node_types[type].node_count};
    for (const Split split : kSplits) {
      if (const auto nodes =
              open_type_arrays(split_directory, type).read_array<int64_t>(get_split_name(split)))
        assign_split(type_nodes, *nodes, split, 0);
    }
    if (type_nodes.splits.empty()) return;
    dataset_.splits.resize(dataset_.node_count, Split::none);
    std::ranges::copy(type_nodes.splits, dataset_.splits.begin() + first_indices_[type]);
  }

  const InputDirectory& directory_;
  const InputOptions& options_;
  Dataset dataset_;
  // The first input index of each node type.
  std::vector<int64_t> first_indices_;
  int64_t feature_row_count_ = 0;
};

}  // namespace

Dataset read_typed_ogb(const InputDirectory& directory, const InputOptions& options) {
  return TypedOgbReader(directory, options).read();
}

}  // namespace shardsage::ingest
