#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/arrays/features.h>
#include <shardsage/ingest/assembly/edge_columns.h>
#include <shardsage/ingest/labels/label_rows.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {
namespace {

// Writes `values` at `offset` of a column that has `fallback` for the edges of the other groups.
template <class Value>
void copy_into_column(std::vector<Value> values, int64_t offset, int64_t edge_count, Value fallback,
                      std::vector<Value>& column) {
  if (values.empty()) return;
  if (std::ssize(values) == edge_count) {
    column = std::move(values);
    return;
  }
  column.resize(edge_count, fallback);
  std::ranges::copy(values, column.begin() + offset);
}

// Adds an edge type for each value of the type column, and returns the index of each edge's type. The types
// of a trained model keep their positions, even if the new data lacks some.
std::vector<uint16_t> add_column_types(const EdgeGroup& group, std::vector<EdgeType>& types) {
  EdgeTable& table = *group.table;
  require(table.type_names.find("") < 0, "{}: an edge has no type in column {}", table.table->name,
          table.entry.type_column);
  std::vector<std::string> new_names;
  for (InputIndex code = 0; code < table.type_names.size(); ++code)
    new_names.emplace_back(table.type_names.names()[code]);
  std::ranges::sort(new_names, natural_less);
  IdTable names;
  for (const std::string& name : table.saved.value("edge-types", std::vector<std::string>())) names.add(name);
  for (const std::string& name : new_names) names.add(name);
  const int64_t first_type = std::ssize(types);
  require(first_type + names.size() <= kMaxEdgeTypes, "{}: column {} has {} edge types; the limit is {}",
          table.table->name, table.entry.type_column, names.size(), kMaxEdgeTypes);
  for (InputIndex index = 0; index < names.size(); ++index) {
    types.emplace_back(group.type).name = names.names()[index];
    table.encoding["edge-types"].push_back(types.back().name);
  }
  const std::vector<InputIndex> indices_by_code = names.add(table.type_names.names());
  std::vector<uint16_t> indices;
  indices.reserve(table.type_indices.size());
  for (const InputIndex code : table.type_indices) indices.push_back(first_type + indices_by_code[code]);
  return indices;
}

// Returns features of all edges that are zero outside the rows [offset, offset + row_count).
Features pad_feature_rows(Features features, int64_t offset, int64_t row_count) {
  if (features.dimension == 0) return features;
  features.read_dense = [=, read = std::move(features.read_dense), dimension = features.dimension](
                            int64_t first_row, std::span<float> out) {
    std::ranges::fill(out, 0.0F);
    const int64_t begin = std::max(first_row, offset);
    const int64_t end = std::min(first_row + std::ssize(out) / dimension, offset + row_count);
    if (begin < end)
      read(begin - offset, out.subspan((begin - first_row) * dimension, (end - begin) * dimension));
  };
  return features;
}

// A group without weights gets ones, if another has weights.
EdgeList add_unit_weights(EdgeList edges) {
  if (edges.weighted) return edges;
  edges.weighted = true;
  edges.read = [read = std::move(edges.read)](int64_t begin, const EdgeRange& out) {
    read(begin, {out.sources, out.destinations});
    std::ranges::fill(out.weights, 1.0F);
  };
  return edges;
}

}  // namespace

void concatenate_edge_groups(std::span<EdgeGroup> groups, Dataset& dataset) {
  const bool is_weighted =
      std::ranges::any_of(groups, [](const EdgeGroup& group) { return group.edges.weighted; });
  std::vector<EdgeList> lists;
  for (const EdgeGroup& group : groups)
    lists.push_back(is_weighted ? add_unit_weights(group.edges) : group.edges);
  dataset.edges = lists.size() == 1 ? lists[0] : concatenate_edge_lists(lists);
  dataset.edges.weighted = is_weighted;
  const int64_t edge_count = dataset.edges.count;
  int64_t offset = 0;
  for (EdgeGroup& group : groups) {
    EdgeTable* table = group.table;
    group.type.has_columns = table != nullptr && table->has_event_columns();
    if (table != nullptr && !table->type_indices.empty()) {
      copy_into_column<uint16_t>(add_column_types(group, dataset.edge_types), offset, edge_count, 0,
                                 dataset.edge_type_indices);
    } else {
      if (groups.size() > 1)
        copy_into_column<uint16_t>(std::vector<uint16_t>(group.edges.count, dataset.edge_types.size()),
                                   offset, edge_count, 0, dataset.edge_type_indices);
      dataset.edge_types.push_back(group.type);
    }
    if (table != nullptr) {
      Attributes& attributes = table->attributes;
      copy_into_column(std::move(attributes.times), offset, edge_count, kNoTime, dataset.edge_times);
      copy_into_column(std::move(attributes.splits), offset, edge_count, Split::train, dataset.edge_splits);
      if (attributes.labels.kind != LabelKind::none) {
        require(dataset.edge_labels.kind == LabelKind::none,
                "{} is the second edge table with a label; only one can be predicted", table->table->name);
        dataset.edge_labels = pad_labels(std::move(attributes.labels), offset, edge_count);
      }
    }
    offset += group.edges.count;
  }
  if (dataset.node_types.size() == 1 && dataset.edge_types.size() == 1) {
    dataset.edge_types.clear();
    dataset.edge_type_indices.clear();
  }
}

void read_edge_features(std::span<EdgeGroup> groups, Dataset& dataset) {
  int64_t offset = 0;
  for (const EdgeGroup& group : groups) {
    const int64_t begin = std::exchange(offset, offset + group.edges.count);
    if (group.table == nullptr || !group.table->has_event_columns()) continue;
    const bool has_times = group.table->encoding.contains("edge-time");
    Features features = group.table->read_features(
        has_times ? mark_training_period(std::span(dataset.edge_times).subspan(begin, group.edges.count),
                                         dataset.valid_from)
                  : std::vector<uint8_t>());
    if (groups.size() > 1) features = pad_feature_rows(std::move(features), begin, group.edges.count);
    dataset.edge_features =
        concatenate_features(std::move(dataset.edge_features), std::move(features), dataset.edges.count);
  }
}

std::vector<uint8_t> mark_training_period(std::span<const Time> times, Time valid_from) {
  std::vector<uint8_t> is_included;
  is_included.reserve(times.size());
  for (const Time time : times)
    is_included.push_back(uint8_t{time != kNoTime && (valid_from == kNoTime || time < valid_from)});
  return is_included;
}

}  // namespace shardsage::ingest
