#include <shardsage/base/error.h>
#include <shardsage/ingest/formats/ogb_files.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/tables/open_table.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>
#include <shardsage/io/table.h>

#include <algorithm>
#include <limits>

namespace shardsage::ingest {
namespace {

// A missing value is NaN if T is a floating-point type, and an error if T is an integer type.
template <class T>
T parse_ogb_cell(const Table& table, const RowBatch& rows, int64_t row, int column) {
  const std::string_view cell = rows.columns[column][row];
  if constexpr (std::is_integral_v<T>) {
    if (const std::optional<int64_t> number = parse_integer(cell)) return *number;
  } else {
    if (const std::optional<double> number = parse_number(cell)) return static_cast<T>(*number);
    if (is_missing(cell)) return std::numeric_limits<T>::quiet_NaN();
  }
  fail("{}: {} is not {}", table.format_cell_location(rows.row_numbers[row], column), quote_for_message(cell),
       std::is_integral_v<T> ? "an integer" : "a number");
}

template <class T>
NpyArray read_ogb_csv(const ByteSource& source) {
  const Table table =
      open_table(source, {.header = false, .separators = ",", .keep_all_rows = !std::is_integral_v<T>});
  const int column_count = std::ssize(table.columns);
  const auto spool = std::make_shared<Spool>();
  int64_t row_count = 0;
  for_each_batch(table, table.list_column_indices(), [&](const RowBatch& rows) {
    std::vector<T> values(rows.size() * column_count);
    for (int64_t row = 0; row < rows.size(); ++row) {
      for (int column = 0; column < column_count; ++column)
        values[row * column_count + column] = parse_ogb_cell<T>(table, rows, row, column);
    }
    spool->append(values);
    row_count += rows.size();
  });
  return NpyArray::from_spool<T>(table.name, {row_count, column_count}, spool);
}

// `choice` is the value of the option `key`: an array's name, "none", or empty for `default_name`.
template <class T>
std::optional<NpyArray> read_chosen_array(const OgbArrays& arrays, const std::string& key,
                                          const std::string& choice, std::string_view default_name,
                                          Dataset& dataset) {
  if (choice == "none" || (choice.empty() && default_name.empty())) return std::nullopt;
  std::optional<NpyArray> array = arrays.read_array<T>(choice.empty() ? default_name : choice);
  if (array) dataset.applicable_options.insert(key);
  return array;
}

}  // namespace

std::optional<ByteSource> find_ogb_csv(const InputDirectory& directory, const std::string& stem) {
  return directory.find_file({stem + ".csv.gz", stem + ".csv"});
}

template <class T>
std::optional<NpyArray> OgbArrays::read_array(std::string_view name) const {
  for (const char separator : {'-', '_'}) {
    std::string stem(name);
    std::ranges::replace_if(stem, [](char c) { return c == '-' || c == '_'; }, separator);
    if (const std::optional<ByteSource> csv = find_ogb_csv(directory_, prefix_ + stem))
      return read_ogb_csv<T>(*csv);
    if (const std::optional<ByteSource> npy = directory_.find_file({prefix_ + stem + ".npy"}))
      return NpyArray(*npy);
  }
  return std::nullopt;
}

template std::optional<NpyArray> OgbArrays::read_array<int64_t>(std::string_view name) const;
template std::optional<NpyArray> OgbArrays::read_array<float>(std::string_view name) const;
template std::optional<NpyArray> OgbArrays::read_array<double>(std::string_view name) const;

std::optional<int64_t> OgbArrays::read_count(std::string_view name) const {
  const std::optional<NpyArray> counts = read_array<int64_t>(name);
  if (!counts) return std::nullopt;
  require(counts->size() == 1, "{} lists {} graphs; only single-graph datasets are supported", counts->name(),
          counts->size());
  return counts->read_values<int64_t>()[0];
}

std::optional<NpyArray> OgbArrays::read_weights(const InputOptions& options, Dataset& dataset) const {
  return read_chosen_array<float>(*this, "weight-column", options.weight_column, "edge_weight", dataset);
}

std::optional<NpyArray> OgbArrays::read_node_times(const InputOptions& options, Dataset& dataset) const {
  if (!options.time_column.starts_with("node")) return std::nullopt;
  return read_chosen_array<double>(*this, "time-column", options.time_column, "", dataset);
}

EdgeColumnArrays OgbArrays::read_edge_columns(int64_t edge_count, const InputOptions& options,
                                              Dataset& dataset) const {
  for (const char* name : {"num-edge-list", "num_edges_list"}) {
    const int64_t declared_count = read_count(name).value_or(edge_count);
    require(declared_count == edge_count, "{}/{}{} declares {} edges, but the edge list has {}",
            directory_.name(), prefix_, name, declared_count, edge_count);
  }
  const std::vector<std::string>& feature_names = options.edge_feature_columns;
  require(feature_names.size() <= 1, "{} must name one array of an OGB dataset, such as edge-feat",
          "edge-feature-columns"_option);
  return {
      .edge_count = edge_count,
      .features = read_chosen_array<float>(
          *this, "edge-feature-columns", feature_names.empty() ? "" : feature_names[0], "edge-feat", dataset),
      .times = read_chosen_array<double>(*this, "time-column",
                                         options.time_column.starts_with("edge") ? options.time_column : "",
                                         "", dataset),
      .subtypes = read_chosen_array<int64_t>(*this, "edge-type-column", options.edge_type_column,
                                             "edge_reltype", dataset)};
}

// OGB's edge splits are pickled, and are never read.
std::string select_ogb_split(const InputDirectory& directory, int split_index) {
  std::vector<std::string> directories;
  for (const std::string& path : directory.list_paths()) {
    constexpr std::string_view kPrefix = "split/";
    if (!path.starts_with(kPrefix) || !Path(path).filename().string().starts_with("train.csv")) continue;
    const size_t end = path.find('/', kPrefix.size());
    directories.push_back(path.substr(0, end == std::string::npos ? kPrefix.size() - 1 : end));
  }
  directories.erase(std::ranges::unique(directories).begin(), directories.end());
  if (directories.empty()) return "";
  check_split_index(directory.name(), split_index, std::ssize(directories));
  return directories[split_index];
}

}  // namespace shardsage::ingest
