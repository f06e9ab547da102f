#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/assembly/relations.h>
#include <shardsage/ingest/labels/label_rows.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {
namespace {

std::vector<InputIndex> resolve_foreign_key(ForeignKey& key, const NodeSet& referenced,
                                            const std::string& table_name, Dataset& dataset) {
  const std::vector<InputIndex> respelled = respell_float_ids(key.values);
  std::vector<InputIndex> indices_by_code;
  for (InputIndex code = 0; code < key.values.size(); ++code)
    indices_by_code.push_back(referenced.nodes.ids.find(key.values.names()[code]));
  std::vector<InputIndex> indices = std::move(key.codes);
  int64_t empty_count = 0;
  int64_t dangling_count = 0;
  std::string_view example;
  for (InputIndex& index : indices) {
    const InputIndex code = respelled.empty() ? index : respelled[index];
    index = indices_by_code[code];
    if (index >= 0) continue;
    if (is_missing(key.values.names()[code])) {
      ++empty_count;
    } else if (dangling_count++ == 0) {
      example = key.values.names()[code];
    }
  }
  require(dangling_count == 0 || dangling_count + empty_count < std::ssize(indices),
          "{}: no value of the foreign key {}, such as {}, is an id of {}", table_name,
          quote_for_message(key.column), quote_for_message(example), referenced.entry.name);
  if (empty_count + dangling_count > 0) {
    add_note(dataset, "foreign key {} of {}: {} empty and {} dangling values{} give no edge",
             quote_for_message(key.column), table_name, empty_count, dangling_count,
             dangling_count == 0 ? "" : fmt::format(", such as {},", quote_for_message(example)));
  }
  return indices;
}

void copy_referenced_times(std::deque<NodeSet>& node_sets, const ResolvedKeys& keys, size_t type,
                           size_t depth) {
  NodeSet& set = node_sets[type];
  if (set.entry.time_from.empty() || !set.nodes.times.empty()) return;
  require(depth < node_sets.size(), "the time-from of {} leads back to itself", set.entry.name);
  const auto key =
      std::ranges::find(set.entry.foreign_keys, set.entry.time_from, &OrderedMap::value_type::first);
  require(key != set.entry.foreign_keys.end(),
          "the time-from of {} is {}, which is not one of its foreign-keys", set.entry.name,
          quote_for_message(set.entry.time_from));
  const auto referenced =
      std::ranges::find(node_sets, key->second, [](const NodeSet& other) { return other.entry.name; });
  copy_referenced_times(node_sets, keys, referenced - node_sets.begin(), depth + 1);
  const std::vector<Time>& times = referenced->nodes.times;
  require(!times.empty(), "the time-from of {} refers to {}, which has no times", set.entry.name,
          key->second);
  for (const InputIndex index : keys[type][key - set.entry.foreign_keys.begin()])
    set.nodes.times.push_back(index >= 0 && index < std::ssize(times) ? times[index] : kNoTime);
}

// A target before its node's own time would see the node's row, which lies in its future.
void unlabel_early_targets(Targets& targets, Dataset& dataset) {
  if (targets.times.empty() || dataset.node_times.empty()) return;
  std::vector<InputIndex> rows;
  rows.reserve(targets.nodes.size());
  for (size_t row = 0; row < targets.nodes.size(); ++row)
    rows.emplace_back(
        targets.times[row] < dataset.node_times[targets.nodes[row]] ? -1 : static_cast<int64_t>(row));
  const int64_t early_count = std::ranges::count(rows, InputIndex(-1));
  if (early_count == 0) return;
  targets.labels = select_label_rows(targets.labels, rows);
  add_note(dataset, "check the targets: {} precede the time of their node, and are no examples", early_count);
}

// Unlike those of a node table, the ids of targets repeat.
int choose_target_id_column(const Table& table, const TargetSchema& entry, const NodeSet& set) {
  if (!entry.id_column.empty()) return require_column(table, entry.id_column, "id-column");
  const std::string node_id_name = set.nodes.encoding.value("id", "id");
  const std::optional<int> column =
      parse_integer(node_id_name) ? std::nullopt : find_column(table, node_id_name);
  require(column.has_value(), "{} has no column {}; name its node ids with id-column", table.name,
          quote_for_message(node_id_name));
  return *column;
}

}  // namespace

NodeSet& find_node_set(std::deque<NodeSet>& node_sets, const std::string& name, std::string_view origin) {
  std::vector<std::string> names;
  for (NodeSet& set : node_sets) {
    if (set.entry.name == name || (name.empty() && node_sets.size() == 1)) return set;
    names.push_back(set.entry.name);
  }
  fail("{} needs the node type {}; the schema's types are {}", origin, quote_for_message(name),
       fmt::join(names, ", "));
}

ResolvedKeys resolve_foreign_keys(std::deque<NodeSet>& node_sets, Dataset& dataset) {
  ResolvedKeys keys;
  for (NodeSet& set : node_sets) {
    keys.emplace_back();
    for (size_t i = 0; i < set.nodes.foreign_keys.size(); ++i) {
      const NodeSet& referenced = find_node_set(node_sets, set.entry.foreign_keys[i].second, "a foreign key");
      keys.back().push_back(
          resolve_foreign_key(set.nodes.foreign_keys[i], referenced, set.nodes.name, dataset));
    }
  }
  return keys;
}

void propagate_times(std::deque<NodeSet>& node_sets, ResolvedKeys& keys, Dataset& dataset) {
  for (size_t type = 0; type < node_sets.size(); ++type) copy_referenced_times(node_sets, keys, type, 0);
  for (size_t type = 0; type < node_sets.size(); ++type) {
    const std::vector<Time>& times = node_sets[type].nodes.times;
    for (std::vector<InputIndex>& indices : keys[type]) {
      for (size_t row = 0; row < times.size(); ++row) {
        if (times[row] == kNoTime) indices[row] = -1;
      }
    }
    if (const int64_t count = std::ranges::count(times, kNoTime))
      add_note(dataset,
               "{}: {} rows have no time, so they are no examples and their foreign keys give no edge",
               node_sets[type].nodes.name, count);
  }
}

Targets read_targets(TargetSchema& entry, std::deque<NodeSet>& node_sets, const ReadContext& context) {
  const NodeSet& set = find_node_set(node_sets, entry.node_type, "the node-type of the targets");
  const Table table = context.open_table(entry, {"header"}, {entry.id_column});
  const int id_column = choose_target_id_column(table, entry, set);
  AttributeColumns columns{choose_label_columns(table, entry.label_column, "label-column"_option, true),
                           SplitColumns(table, entry.split_column, context.options().split)};
  require(!columns.labels.empty(), "{} has no label; name it with {}", table.name, "label-column"_option);
  nlohmann::json encoding;
  choose_time_column(table, entry, context, nlohmann::json::object(), "target-time", {id_column}, columns,
                     encoding);
  AttributeReader reader(table, columns, id_column, context.options().label_kind,
                         /*allows_missing_times=*/false);
  std::vector<int> read_columns = columns.list_columns();
  read_columns.push_back(id_column);
  Targets targets;
  for_each_batch(table, read_columns, [&](const RowBatch& rows) {
    reader.add(rows);
    for (int64_t row = 0; row < rows.size(); ++row) {
      const std::string_view id = rows.columns[id_column][row];
      InputIndex index = set.nodes.ids.find(id);
      if (const std::optional<int64_t> number = index < 0 ? parse_float_id(id) : std::nullopt)
        index = set.nodes.ids.find(std::to_string(*number));
      if (index < 0)
        fail("{}: {} has no node {}", table.format_cell_location(rows.row_numbers[row], id_column),
             set.entry.name, quote_for_message(id));
      targets.nodes.emplace_back(set.first_index + index);
    }
  });
  require(!targets.nodes.empty(), "{} has no rows", table.name);
  Attributes attributes = std::move(reader).finish(entry.no_label, context);
  reject_single_class(attributes.labels, table, columns.labels);
  targets.times = std::move(attributes.times);
  targets.labels = std::move(attributes.labels);
  targets.splits = std::move(attributes.splits);
  unlabel_early_targets(targets, context.dataset);
  add_note(context.dataset, "targets: {} rows of {} ({}); columns: id {}{}", targets.nodes.size(), table.name,
           table.format, table.format_column_name(id_column), columns.describe(table));
  context.dataset.applicable_options.insert("label-column");
  entry.node_type = set.entry.name;
  entry.id_column = get_column_reference(table, id_column);
  record_attribute_columns(table, columns, entry);
  return targets;
}

}  // namespace shardsage::ingest
