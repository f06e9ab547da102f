// A JSON object that maps each id to the indices of its nonzero features, or to all its feature values.
#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/arrays/sparse.h>
#include <shardsage/ingest/formats/json_lists.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/cells.h>

#include <cmath>

namespace shardsage::ingest {
namespace {

constexpr std::string_view kExpectedFeatures =
    R"(ids to lists of feature indices, like {"a": [0, 7]}, or to lists of values that all have one length)";

bool is_feature_index(double value) { return value >= 0 && value == std::trunc(value); }

std::vector<double> list_distinct(std::span<const double> row) {
  std::vector<double> values(row.begin(), row.end());
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

// Lists of one length are values if some are not indices, if a list repeats one, or if as indices they would
// give every node the same features.
bool are_value_lists(const JsonLists& lists) {
  const int64_t length = lists.find_common_length().value_or(0);
  if (length == 0) return false;
  if (!std::ranges::all_of(lists.indices, is_feature_index)) return true;
  const std::vector<double> first = list_distinct(lists[0]);
  bool are_equal_sets = lists.row_count() > 1;
  for (int64_t row = 0; row < lists.row_count(); ++row) {
    const std::vector<double> distinct = list_distinct(lists[row]);
    if (std::ssize(distinct) < length) return true;
    are_equal_sets &= distinct == first;
  }
  return are_equal_sets;
}

void add_index_features(const JsonLists& lists, std::optional<int64_t> dimension, NodeTable& nodes) {
  CooMatrix matrix{.name = nodes.name, .row_count = lists.row_count(), .column_count = dimension.value_or(0)};
  int64_t ignored_count = 0;
  for (InputIndex row = 0; row < lists.row_count(); ++row) {
    for (const double index : list_distinct(lists[row])) {
      if (!is_feature_index(index))
        fail("{} has {} for the id {}; it must map {}", nodes.name, index,
             quote_for_message(lists.keys.names()[row]), kExpectedFeatures);
      require(index < kMaxFeatures, "{} has the feature index {}; the limit is {} features", nodes.name,
              index, kMaxFeatures);
      const auto column = static_cast<int64_t>(index);
      if (dimension && column >= *dimension) {
        ++ignored_count;
        continue;
      }
      matrix.add(row, column, 1);
      matrix.column_count = std::max(matrix.column_count, column + 1);
    }
  }
  nodes.features = make_sparse_features(matrix);
  nodes.encoding["indices"] = matrix.column_count;
  nodes.notes = {fmt::format("features: lists of indices for {} ids in {}", matrix.row_count, nodes.name)};
  if (!dimension && lists.row_count() > 1 && lists.find_common_length()) {
    nodes.notes.push_back(
        fmt::format("check the features: all lists in {} have one length; if they are values rather than "
                    "indices, write them with a table or a .npy matrix",
                    nodes.name));
  }
  if (ignored_count > 0) {
    nodes.notes.push_back(fmt::format("ignored: {} feature indices beyond the training feature dimension {}",
                                      ignored_count, matrix.column_count));
  }
}

}  // namespace

NodeTable read_json_features(const ByteSource& source, std::optional<int64_t> dimension) {
  const std::string file_name = normalize_name(Path(source.name).filename().string());
  require(dimension || !(file_name.starts_with("class") || file_name.starts_with("label")),
          "{} appears to hold labels, which must not become features; pass it as {}", source.name,
          "nodes"_option);
  JsonLists lists = read_json_lists(source, kExpectedFeatures);
  require(!lists.has_scalars, "{} maps an id to a single number; it must map {}", source.name,
          kExpectedFeatures);
  NodeTable nodes{.name = source.name};
  if (!dimension && are_value_lists(lists)) {
    nodes.features = make_dense_features(make_spooled_array(source.name, {lists.row_count(), lists.degree(0)},
                                                            {&lists.indices}))
                         .features;
    nodes.notes = {fmt::format("features: lists of {} values for {} ids in {}", lists.degree(0),
                               lists.row_count(), source.name)};
  } else {
    add_index_features(lists, dimension, nodes);
  }
  nodes.ids = std::move(lists.keys);
  return nodes;
}

}  // namespace shardsage::ingest
