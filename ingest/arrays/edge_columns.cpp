#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/arrays/edge_columns.h>
#include <shardsage/io/timestamps.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <map>

namespace shardsage::ingest {
namespace {

void require_one_value_per_row(const NpyArray& array, int64_t row_count) {
  require(array.row_count() == row_count && array.size() == row_count,
          "{} has shape {}; expected {} rows of one value", array.name(), array.format_shape(), row_count);
}

void append_edge_types(const EdgeColumnArrays& group, Dataset& dataset) {
  EdgeType type = group.type;
  type.has_columns = group.features || group.times;
  std::vector<int64_t> subtypes;
  if (group.subtypes) {
    require_one_value_per_row(*group.subtypes, group.edge_count);
    subtypes = group.subtypes->read_values<int64_t>();
  }
  std::map<int64_t, uint16_t> type_indices;
  for (const int64_t subtype : subtypes) type_indices.try_emplace(subtype);
  require(dataset.edge_types.size() + type_indices.size() < std::numeric_limits<uint16_t>::max(),
          "{} has {} edge types, which exceeds the limit",
          group.subtypes ? group.subtypes->name() : type.name, type_indices.size());
  if (type_indices.size() <= 1) {
    dataset.edge_type_indices.insert(dataset.edge_type_indices.end(), group.edge_count,
                                     dataset.edge_types.size());
    dataset.edge_types.push_back(type);
    return;
  }
  for (auto& [subtype, index] : type_indices) {
    index = dataset.edge_types.size();
    dataset.edge_types.emplace_back(type).name += fmt::format("{}{}", type.name.empty() ? "" : "_", subtype);
  }
  for (const int64_t subtype : subtypes) dataset.edge_type_indices.push_back(type_indices[subtype]);
}

// A block-diagonal matrix: each group has its own rows and columns.
Features concatenate_edge_features(const std::vector<EdgeColumnArrays>& groups) {
  struct FeatureBlock {
    int64_t first_row;
    int64_t first_column;
    FeatureMatrix matrix;
  };
  std::vector<FeatureBlock> blocks;
  int64_t dimension = 0;
  for (int64_t first_row = 0; const EdgeColumnArrays& group : groups) {
    if (group.features) {
      require(group.features->row_count() == group.edge_count, "{} has {} rows, but there are {} edges",
              group.features->name(), group.features->row_count(), group.edge_count);
      blocks.push_back({first_row, dimension, make_dense_features(*group.features)});
      dimension += group.features->column_count();
    }
    first_row += group.edge_count;
  }
  if (dimension == 0) return {};
  return {.dimension = dimension, .read_dense = [blocks, dimension](int64_t first_row, std::span<float> out) {
            std::ranges::fill(out, 0.0F);
            for (const FeatureBlock& block : blocks) {
              const Features& features = block.matrix.features;
              const int64_t begin = std::max(first_row, block.first_row);
              const int64_t end =
                  std::min(first_row + std::ssize(out) / dimension, block.first_row + block.matrix.row_count);
              if (begin >= end) continue;
              std::vector<float> values((end - begin) * features.dimension);
              features.read_dense(begin - block.first_row, values);
              for (int64_t row = begin; row < end; ++row) {
                std::copy_n(values.begin() + (row - begin) * features.dimension, features.dimension,
                            out.begin() + (row - first_row) * dimension + block.first_column);
              }
            }
          }};
}

}  // namespace

void assign_edge_columns(const std::vector<EdgeColumnArrays>& groups, Dataset& dataset) {
  int64_t edge_count = 0;
  for (const EdgeColumnArrays& group : groups) {
    append_edge_types(group, dataset);
    if (group.times) {
      const std::vector<Time> times = read_time_array(*group.times, group.edge_count);
      dataset.edge_times.resize(dataset.edges.count, kNoTime);
      std::ranges::copy(times, dataset.edge_times.begin() + edge_count);
    }
    edge_count += group.edge_count;
  }
  require(edge_count == dataset.edges.count || (dataset.edge_types.size() == 1 && dataset.edge_times.empty()),
          "{} edges occur only in the split arrays, so they have no type or time; add them to the graph, or "
          "specify {}",
          dataset.edges.count - edge_count, "split-column"_option.with_value("none"));
  if (dataset.edge_types.size() == 1) dataset.edge_type_indices = {};
  if (dataset.edge_types.size() == 1 && dataset.node_types.empty()) dataset.edge_types.clear();
  dataset.edge_features = concatenate_edge_features(groups);
}

std::vector<Time> read_time_array(const NpyArray& array, int64_t row_count) {
  require_one_value_per_row(array, row_count);
  const std::vector<double> values = array.read_values<double>();
  const bool are_years = std::ranges::all_of(values, [](double value) {
    return std::isnan(value) || (value >= 1000 && value <= 9999 && value == std::trunc(value));
  });
  std::vector<Time> times(row_count, kNoTime);
  for (int64_t row = 0; row < row_count; ++row) {
    if (std::isnan(values[row])) continue;
    if (are_years) {
      const std::chrono::sys_days day = std::chrono::year(static_cast<int>(values[row])) / 1 / 1;
      times[row] = day.time_since_epoch().count() * kMicrosecondsPerDay;
      continue;
    }
    const std::optional<Time> time = convert_unix_time(values[row]);
    require(time.has_value(), "{}: row {} is {}, which is not a year or a Unix time", array.name(), row,
            values[row]);
    times[row] = *time;
  }
  return times;
}

}  // namespace shardsage::ingest
