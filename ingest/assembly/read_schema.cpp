#include <shardsage/base/error.h>
#include <shardsage/ingest/assembly/edge_columns.h>
#include <shardsage/ingest/assembly/endpoint_types.h>
#include <shardsage/ingest/assembly/read_schema.h>
#include <shardsage/ingest/assembly/relations.h>
#include <shardsage/ingest/assembly/time_checks.h>
#include <shardsage/ingest/labels/label_rows.h>
#include <shardsage/ingest/labels/time_split.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/schema/directory.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/edge_spool.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {
namespace {

// A file that lists the edges of a split, or its negative samples.
struct PairFile {
  size_t edge_entry = 0;
  Split split = Split::none;
  bool is_negative = false;
  EdgeSchema entry;
  const EdgeTable* table = nullptr;
};

class SchemaReader {
 public:
  explicit SchemaReader(Schema& schema) : schema_(schema), context_{schema, dataset_} {}

  Dataset read() && {
    dataset_.directed = schema_.options.directed;
    const std::optional<TargetSchema> requested_targets = schema_.targets;
    open_tables();
    assign_shared_column(schema_.options.split_column, "split-column"_option, &TableSchema::split_column);
    assign_shared_column(schema_.options.time_column, "time-column"_option, &TableSchema::time_column);
    for (EdgeTable& table : edge_tables_) table.read();
    read_node_rows();
    resolve_endpoint_types();
    join_nodes();
    collect_edges();
    apply_pair_files();
    collect_node_columns();
    if (schema_.targets && schema_.options.label_kind != LabelKind::none)
      dataset_.targets = read_targets(*schema_.targets, node_sets_, context_);
    report_unread_files(schema_, dataset_);
    const TimeSplit time_split = split_by_time(dataset_, schema_.options);
    read_edge_features(edge_groups_, dataset_);
    finalize_splits(dataset_, schema_.options, time_split);
    read_node_features();
    check_times_across_tables(node_sets_, dataset_, requested_targets ? &*requested_targets : nullptr);
    record_encoding();
    collect_node_names();
    return std::move(dataset_);
  }

 private:
  void open_tables() {
    // Detection may add the two types of an edge table, and the node sets refer to the entries.
    schema_.nodes.reserve(schema_.nodes.size() + 2 * schema_.edges.size());
    for (EdgeSchema& entry : schema_.edges) edge_tables_.emplace_back(entry, context_);
    for (NodeSchema& entry : schema_.nodes) node_sets_.emplace_back(entry, context_);
    for (size_t i = 0; i < schema_.edges.size(); ++i) {
      const auto add_pair_file = [&](const Path& file, Split split, bool is_negative) {
        if (file.empty()) return;
        PairFile& pairs =
            pair_files_.emplace_back(PairFile{.edge_entry = i, .split = split, .is_negative = is_negative});
        pairs.entry.file = file;
        pairs.entry.split_column = pairs.entry.time_column = pairs.entry.weight_column = "none";
        pairs.table = &edge_tables_.emplace_back(pairs.entry, context_);
      };
      for (size_t j = 0; j < kSplits.size(); ++j)
        add_pair_file(schema_.edges[i].split_files[j], kSplits[j], false);
      for (const size_t j : {0, 1}) add_pair_file(schema_.edges[i].negative_files[j], kSplits[1 + j], true);
    }
  }

  // Such an option applies to each table that has the column. A number refers to the first table that could.
  void assign_shared_column(const std::string& name, OptionName option, std::string TableSchema::* field) {
    if (name.empty() || name == "none") return;
    std::vector<std::pair<TableSchema*, const Table*>> tables;
    tables.reserve(schema_.edges.size() + node_sets_.size());
    for (size_t i = 0; i < schema_.edges.size(); ++i)
      tables.emplace_back(&schema_.edges[i], edge_tables_[i].table ? &*edge_tables_[i].table : nullptr);
    for (NodeSet& set : node_sets_) tables.emplace_back(&set.entry, set.get_table());
    std::erase_if(tables, [](const auto& table) { return table.second == nullptr; });
    if (field == &TableSchema::split_column) std::ranges::reverse(tables);
    bool is_assigned = false;
    for (const auto& [entry, table] : tables) {
      const bool has_column = find_column(*table, name) && !(is_assigned && parse_integer(name));
      if (has_column || (entry->*field).empty()) entry->*field = has_column ? name : "none";
      is_assigned |= has_column;
    }
    if (!is_assigned && !tables.empty() && !context_.has_saved_encoding())
      require_column(*tables[0].second, name, option.str());
  }

  void read_node_rows() {
    const bool has_named_labels =
        schema_.targets ||
        std::ranges::any_of(schema_.nodes,
                            [](const NodeSchema& entry) {
                              return !entry.labels.empty() ||
                                     (!entry.label_column.empty() && entry.label_column != "none");
                            }) ||
        std::ranges::any_of(edge_tables_, [](const EdgeTable& table) {
          return table.attributes.labels.kind != LabelKind::none;
        });
    const LabelDetection detection = has_named_labels         ? LabelDetection::none
                                     : node_sets_.size() == 1 ? LabelDetection::by_name_or_elimination
                                                              : LabelDetection::by_name;
    for (NodeSet& set : node_sets_) {
      const auto is_known_id = [&](std::string_view id) {
        return std::ranges::any_of(edge_tables_, [&](const EdgeTable& table) {
          const bool has_type =
              node_sets_.size() == 1 || std::ranges::count(table.entry.endpoint_types, set.entry.name) > 0;
          return has_type && table.ids.find(id) >= 0;
        });
      };
      set.read_rows(is_known_id, detection);
    }
  }

  void resolve_endpoint_types() {
    const bool are_types_declared = !node_sets_.empty() && !node_sets_[0].entry.name.empty();
    for (size_t i = 0; i < schema_.edges.size(); ++i) {
      EdgeTable& table = edge_tables_[i];
      if (!are_types_declared)
        detect_endpoint_types(table, i == 0 && !schema_.nodes.empty() ? &node_sets_[0] : nullptr, context_);
      for (std::string& type : table.entry.endpoint_types) {
        if (!are_types_declared && std::ranges::count(schema_.nodes, type, &NodeSchema::name) == 0) {
          schema_.nodes.emplace_back().name = type;
          node_sets_.emplace_back(schema_.nodes.back(), context_);
        }
        type = find_node_set(node_sets_, type, fmt::format("an endpoint of {}", table.entry.name)).entry.name;
      }
    }
    for (PairFile& pairs : pair_files_)
      pairs.entry.endpoint_types = schema_.edges[pairs.edge_entry].endpoint_types;
    dataset_.applicable_options.insert({"src-type", "dst-type"});
  }

  // A type without files of its own takes its ids from the foreign keys too.
  void add_foreign_key_ids(NodeSet& referenced) {
    for (NodeSet& set : node_sets_) {
      for (size_t i = 0; i < set.nodes.foreign_keys.size(); ++i) {
        if (set.entry.foreign_keys[i].second != referenced.entry.name) continue;
        IdTable values(set.nodes.foreign_keys[i].values.names());
        respell_float_ids(values);
        for (InputIndex code = 0; code < values.size(); ++code) {
          if (!is_missing(values.names()[code])) referenced.nodes.ids.add(values.names()[code]);
        }
      }
    }
  }

  void join_nodes() {
    std::vector<std::array<std::vector<InputIndex>, 2>> mappings(edge_tables_.size());
    for (NodeSet& set : node_sets_) {
      std::vector<EndpointIds> endpoints;
      std::vector<size_t> table_indices;
      for (size_t i = 0; i < edge_tables_.size(); ++i) {
        EdgeTable& table = edge_tables_[i];
        uint8_t side_mask = 0;
        for (const int side : {0, 1}) {
          if (table.entry.endpoint_types[side] != set.entry.name) continue;
          side_mask |= 1 << side;
          set.nodes.has_string_ids |= table.has_string_ids[side];
        }
        if (side_mask == 0) continue;
        const bool has_both_sides = side_mask == (kSourceSide | kDestinationSide);
        endpoints.push_back({table.entry.file, table.ids,
                             has_both_sides ? std::span<const uint8_t>() : table.sides, side_mask});
        table_indices.push_back(i);
      }
      if (!set.has_rows()) add_foreign_key_ids(set);
      set.first_index = dataset_.node_count;
      set.join(endpoints, /*may_take_ids=*/set.first_index == 0);
      dataset_.node_count += set.size();
      require(dataset_.node_count <= kMaxNodes, "there are more nodes than the limit of {}", kMaxNodes);
      require(set.size() > 0 || node_sets_.size() == 1, "the node type {} has no nodes", set.entry.name);
      dataset_.node_types.push_back(
          {.name = set.entry.name,
           .node_count = set.size(),
           .has_integer_ids = !set.nodes.has_string_ids && are_canonical_integers(set.nodes.ids)});
      for (size_t i = 0; i < endpoints.size(); ++i) {
        for (InputIndex& index : endpoints[i].indices) index = index + set.first_index;
        for (const int side : {0, 1}) {
          if ((endpoints[i].side_mask & (1 << side)) != 0)
            mappings[table_indices[i]][side] = endpoints[i].indices;
        }
      }
    }
    for (size_t i = 0; i < edge_tables_.size(); ++i) {
      edge_tables_[i].edges = remap_endpoints(edge_tables_[i].edges, std::move(mappings[i]));
      edge_tables_[i].ids = {};
    }
  }

  int32_t find_type_index(const std::string& name) const {
    return static_cast<int32_t>(std::ranges::find(dataset_.node_types, name, &NodeType::name) -
                                dataset_.node_types.begin());
  }

  void collect_edges() {
    for (size_t i = 0; i < schema_.edges.size(); ++i) {
      const EdgeSchema& entry = schema_.edges[i];
      edge_groups_.push_back(
          {{entry.name, find_type_index(entry.endpoint_types[0]), find_type_index(entry.endpoint_types[1])},
           edge_tables_[i].edges,
           &edge_tables_[i]});
    }
    ResolvedKeys keys = resolve_foreign_keys(node_sets_, dataset_);
    propagate_times(node_sets_, keys, dataset_);
    for (size_t type = 0; type < keys.size(); ++type) {
      const NodeSet& set = node_sets_[type];
      for (size_t i = 0; i < keys[type].size(); ++i) {
        const int32_t referenced_type = find_type_index(set.entry.foreign_keys[i].second);
        EdgeSpool spool;
        for (int64_t row = 0; row < set.table_row_count; ++row) {
          if (keys[type][i][row] >= 0)
            spool.add(set.first_index + row, node_sets_[referenced_type].first_index + keys[type][i][row]);
        }
        edge_groups_.push_back({{fmt::format("{}.{}", set.entry.name, set.nodes.foreign_keys[i].column),
                                 static_cast<int32_t>(type), referenced_type},
                                spool.finish(set.nodes.name, dataset_.node_count)});
      }
    }
    require(!edge_groups_.empty(), "the schema has no edges and no foreign-keys");
    concatenate_edge_groups(edge_groups_, dataset_);
  }

  void apply_pair_files() {
    std::vector<std::pair<Split, EdgeList>> edges_by_split;
    for (const PairFile& pairs : pair_files_) {
      if (!pairs.is_negative) {
        edges_by_split.emplace_back(pairs.split, pairs.table->edges);
        continue;
      }
      NegativeEdges& negatives =
          pairs.split == Split::valid ? dataset_.valid_negative_edges : dataset_.test_negative_edges;
      require(negatives.sources.empty(), "{}: only one edge table may have negative samples",
              pairs.entry.file.string());
      negatives.sources.resize(pairs.table->edges.count);
      negatives.destinations.resize(pairs.table->edges.count);
      pairs.table->edges.read(0, {negatives.sources, negatives.destinations});
    }
    if (edges_by_split.empty()) return;
    const EdgeTable& table = edge_tables_[0];
    require(edge_groups_.size() == 1 && !table.has_event_columns() && table.type_indices.empty() &&
                dataset_.edge_splits.empty(),
            "files of pairs can split only a single edge table without times, labels, features, types or a "
            "split column; use a split column, or specify {}",
            "split-column"_option.with_value("none"));
    assign_edge_splits(dataset_, edges_by_split);
  }

  void collect_node_columns() {
    for (NodeSet& set : node_sets_) {
      if (!set.nodes.times.empty()) {
        dataset_.node_times.resize(dataset_.node_count, kNoTime);
        std::ranges::copy(set.nodes.times, dataset_.node_times.begin() + set.first_index);
      }
      if (set.nodes.labels.kind == LabelKind::none) continue;
      require(
          dataset_.labels.kind == LabelKind::none && !schema_.targets,
          "the node type {} has labels, and so has another table; set label-column to none for all but one",
          set.entry.name);
      labeled_set_ = &set;
      dataset_.labels = pad_labels(std::move(set.nodes.labels), set.first_index, dataset_.node_count);
      if (set.nodes.splits.empty()) continue;
      dataset_.splits.resize(dataset_.node_count);
      std::ranges::copy(set.nodes.splits, dataset_.splits.begin() + set.first_index);
    }
  }

  // Returns evenly spaced edges between rows of the set's table.
  std::vector<std::array<InputIndex, 2>> sample_edges(const NodeSet& set) const {
    constexpr int64_t kRangeCount = 64;
    constexpr int64_t kRangeSize = 256;
    std::vector<std::array<InputIndex, 2>> pairs;
    for (int64_t begin = 0; begin < dataset_.edges.count;
         begin += std::max(kRangeSize, dataset_.edges.count / kRangeCount)) {
      std::vector<InputIndex> sources(std::min(kRangeSize, dataset_.edges.count - begin));
      std::vector<InputIndex> destinations(sources.size());
      dataset_.edges.read(begin, {sources, destinations});
      for (size_t i = 0; i < sources.size(); ++i) {
        const std::array<InputIndex, 2> rows = {sources[i] - set.first_index,
                                                destinations[i] - set.first_index};
        if (std::ranges::all_of(rows, [&](InputIndex row) { return row >= 0 && row < set.table_row_count; }))
          pairs.push_back(rows);
      }
    }
    return pairs;
  }

  void read_node_features() {
    for (size_t type = 0; type < node_sets_.size(); ++type) {
      NodeSet& set = node_sets_[type];
      const std::vector<uint8_t> is_included = mark_training_period(set.nodes.times, dataset_.valid_from);
      std::optional<TrainingLabels> training;
      // With times, the mean label of a category would show a training example the labels of its future.
      if (&set == labeled_set_ && set.nodes.times.empty())
        training.emplace(dataset_.labels, dataset_.splits, set.first_index, sample_edges(set));
      dataset_.node_types[type].features =
          set.read_features({.is_included = is_included, .training = training ? &*training : nullptr});
    }
  }

  void record_encoding() {
    nlohmann::json& encoding = dataset_.encoding = {{"version", kEncodingVersion}};
    if (schema_.options.fill_missing) encoding["fill-missing"] = true;
    const bool is_flat = node_sets_.size() == 1 && schema_.edges.size() <= 1;
    for (size_t i = 0; i < schema_.edges.size(); ++i) {
      EdgeTable& table = edge_tables_[i];
      table.encoding["src-type"] = table.entry.endpoint_types[0];
      table.encoding["dst-type"] = table.entry.endpoint_types[1];
      (is_flat ? encoding : encoding["edges"][table.entry.name]).update(table.encoding);
    }
    for (const NodeSet& set : node_sets_)
      (is_flat ? encoding : encoding["nodes"][set.entry.name]).update(set.nodes.encoding);
    if (is_flat) return;
    // Prediction looks for these column names in the lists of ids that it is given.
    const NodeSet& main_set = schema_.targets
                                  ? find_node_set(node_sets_, schema_.targets->node_type, "the targets")
                              : labeled_set_ != nullptr ? *labeled_set_
                                                        : node_sets_[0];
    if (main_set.nodes.encoding.contains("id")) encoding["id"] = main_set.nodes.encoding["id"];
    for (const char* role : {"src", "dst"}) {
      if (schema_.edges.size() == 1 && edge_tables_[0].encoding.contains(role))
        encoding[role] = edge_tables_[0].encoding[role];
    }
  }

  void collect_node_names() {
    NodeNames& names = dataset_.names = std::move(node_sets_[0].nodes.ids).release_names();
    for (size_t type = 1; type < node_sets_.size(); ++type) {
      const NodeNames more = std::move(node_sets_[type].nodes.ids).release_names();
      for (const int64_t end : std::span(more.indptr).subspan(1))
        names.indptr.push_back(std::ssize(names.bytes) + end);
      names.bytes += more.bytes;
    }
    if (!dataset_.edge_types.empty()) return;
    dataset_.features = std::move(dataset_.node_types[0].features);
    dataset_.has_integer_ids = dataset_.node_types[0].has_integer_ids;
    dataset_.node_types.clear();
  }

  Schema& schema_;
  Dataset dataset_;
  const ReadContext context_;
  // One for each entry of the schema, then one for each PairFile.
  std::deque<EdgeTable> edge_tables_;
  std::deque<PairFile> pair_files_;
  std::deque<NodeSet> node_sets_;
  const NodeSet* labeled_set_ = nullptr;
  std::vector<EdgeGroup> edge_groups_;
};

}  // namespace

Dataset read_schema(Schema& schema) { return SchemaReader(schema).read(); }

}  // namespace shardsage::ingest
