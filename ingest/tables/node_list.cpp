#include <shardsage/base/error.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/endpoint_columns.h>
#include <shardsage/ingest/tables/id_table.h>
#include <shardsage/ingest/tables/node_list.h>
#include <shardsage/ingest/tables/part_files.h>
#include <shardsage/ingest/tables/time_column.h>
#include <shardsage/io/cells.h>

namespace shardsage {
namespace {

using namespace ingest;

// Finds the nodes of one type by their ids.
class NodeIdResolver {
 public:
  NodeIdResolver(const NodeNames& names, int64_t node_count, InputIndexRange range)
      : begin_(range.begin), count_(std::min(range.end, node_count) - range.begin) {
    if (names.empty()) return;
    NodeNames slice{.indptr = {0}};
    for (int64_t i = 0; i < count_; ++i) slice.indptr.push_back(std::ssize(slice.bytes += names[begin_ + i]));
    ids_ = IdTable(std::move(slice));
  }

  // Returns -1 for an unknown id.
  InputIndex find(std::string_view id) const {
    int64_t index = find_exact(id);
    // TableWriter prefixes an apostrophe to an id that looks like a spreadsheet formula.
    if (index < 0 && id.starts_with('\'')) index = find_exact(id.substr(1));
    // pandas writes the integers of a column with missing values as floats.
    if (index < 0 && id.ends_with(".0") && parse_integer(id.substr(0, id.size() - 2)))
      index = find_exact(id.substr(0, id.size() - 2));
    return index < 0 ? -1 : begin_ + index;
  }

 private:
  int64_t find_exact(std::string_view id) const {
    if (ids_.size() > 0) return ids_.find(id);
    const int64_t number = parse_integer(id).value_or(-1);
    return number < count_ ? number : -1;
  }

  int64_t begin_;
  int64_t count_;
  IdTable ids_;
};

// Unless the header option is set, a first row that consists of node ids is data, even if it looks like a
// header.
Table open_node_list(const Path& path, const NodeListColumns& columns,
                     std::span<const NodeIdResolver> resolvers) {
  TableOptions options;
  // In a single column, ids may contain spaces.
  if (resolvers.size() == 1) options.separators = "\t;,";
  if (!columns.header.empty()) options.header = columns.header == "yes";
  for (const auto& names : {columns.requested, columns.preferred}) {
    std::ranges::copy_if(names, std::back_inserter(options.names),
                         [](const auto& name) { return !name.empty() && !parse_integer(name); });
  }
  Table table = open_parts(path, list_part_files(path), options);
  const auto is_id = [&](const std::string& name) {
    return std::ranges::any_of(resolvers,
                               [&](const NodeIdResolver& resolver) { return resolver.find(name) >= 0; });
  };
  if (options.header || !table.has_header || !std::ranges::all_of(table.columns, is_id)) return table;
  options.header = false;
  return open_parts(path, list_part_files(path), options);
}

bool has_named_column(const Table& table, const std::string& name) {
  return table.has_header && !name.empty() && !parse_integer(name) && find_column(table, name);
}

// Finds the single column that holds node ids of the graph. The row index column that pandas and R write is
// used only if no other column qualifies.
int find_listed_id_column(const Table& table, const NodeListColumns& names, const NodeIdResolver& resolver) {
  if (!names.requested[0].empty()) return require_column(table, names.requested[0], "id-column"_option.str());
  if (has_named_column(table, names.preferred[0])) return *find_column(table, names.preferred[0]);
  if (const std::optional<int> named = choose_column(table, "", "id-column"_option, kIdColumnNames))
    return *named;
  std::vector<int> columns = filter_columns(table, [&](int column) {
    return std::ranges::all_of(get_sample_cells(table, column),
                               [&](std::string_view id) { return resolver.find(id) >= 0; });
  });
  const auto is_row_counter = [&](int column) { return is_unnamed(table.columns[column]); };
  if (columns.empty() || (std::ranges::all_of(columns, is_row_counter) && table.columns.size() == 2))
    return int{table.columns.size() > 1 && is_row_counter(0) &&
               (columns.empty() || infer_content_type(get_sample_cells(table, 1)) == ContentType::integers)};
  if (columns.size() > 1) std::erase_if(columns, is_row_counter);
  require(columns.size() == 1, "{} has node ids in the columns {}: choose one with {}", table.name,
          format_column_list(table, columns), "id-column"_option);
  return columns[0];
}

std::vector<int> choose_list_columns(const Table& table, const NodeListColumns& columns,
                                     std::span<const NodeIdResolver> resolvers) {
  if (resolvers.size() == 1) return {find_listed_id_column(table, columns, resolvers[0])};
  const bool uses_preferred = columns.requested[0].empty() && columns.requested[1].empty() &&
                              has_named_column(table, columns.preferred[0]) &&
                              has_named_column(table, columns.preferred[1]);
  const std::array<int, 2> endpoints =
      choose_endpoint_columns(table, uses_preferred ? columns.preferred : columns.requested);
  return {endpoints.begin(), endpoints.end()};
}

}  // namespace

NodeList read_node_rows(const Path& path, const NodeNames& names, int64_t node_count, int column_count,
                        const NodeListColumns& columns) {
  std::vector<NodeIdResolver> resolvers;
  resolvers.reserve(column_count);
  for (int i = 0; i < column_count; ++i) resolvers.emplace_back(names, node_count, columns.types[i]);
  const Table table = open_node_list(path, columns, resolvers);
  std::vector<int> read_columns = choose_list_columns(table, columns, resolvers);
  const auto is_other_column = [&](int column) { return std::ranges::count(read_columns, column) == 0; };
  const std::optional<int> time_column =
      columns.time_column.empty()
          ? detect_time_column(table, filter_columns(table, is_other_column), true, columns.date_format)
          : choose_column(table, columns.time_column, "time-column"_option);
  const std::string date_format =
      time_column ? detect_date_format(table, *time_column, columns.date_format) : "";
  if (time_column) read_columns.push_back(*time_column);
  NodeList list;
  for_each_batch(table, read_columns, [&](const RowBatch& rows) {
    if (time_column) read_times(table, rows, *time_column, date_format, /*allows_missing=*/false, list.times);
    for (int64_t row = 0; row < rows.size(); ++row) {
      for (int i = 0; i < column_count; ++i) {
        const std::string_view id = rows.columns[read_columns[i]][row];
        if (list.nodes[i].emplace_back(resolvers[i].find(id)) >= 0) continue;
        if (!columns.allow_unknown_ids)
          fail("{}: the graph has no node {}",
               table.format_cell_location(rows.row_numbers[row], read_columns[i]), quote_for_message(id));
        list.unknown_ids[i].emplace(std::ssize(list.nodes[i]) - 1, id);
      }
    }
  });
  require(!list.nodes[0].empty(), "{} lists no {}", path.string(), column_count == 1 ? "nodes" : "pairs");
  return list;
}

}  // namespace shardsage
