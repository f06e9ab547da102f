// The types, times and features of edges, from arrays with one row per edge.
#pragma once

#include <shardsage/io/npy.h>
#include <shardsage/store/dataset.h>

#include <optional>

namespace shardsage::ingest {

// Consecutive edges between one pair of node types.
struct EdgeColumnArrays {
  EdgeType type;
  int64_t edge_count = 0;
  std::optional<NpyArray> features;
  std::optional<NpyArray> times;
  // Integers that divide the edges into several types.
  std::optional<NpyArray> subtypes;
};

// `groups` cover the first edges of `dataset`. Any further edges get the first type and zero features.
void assign_edge_columns(const std::vector<EdgeColumnArrays>& groups, Dataset& dataset);

// Reads `row_count` times. They are years if all are integers of four digits, and otherwise Unix times.
std::vector<Time> read_time_array(const NpyArray& array, int64_t row_count);

}  // namespace shardsage::ingest
