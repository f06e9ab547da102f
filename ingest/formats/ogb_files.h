// The files that OGB's untyped and typed layouts have in common.
#pragma once

#include <shardsage/ingest/arrays/edge_columns.h>
#include <shardsage/ingest/ingest.h>

namespace shardsage::ingest {

// Opens {stem}.csv.gz or {stem}.csv.
std::optional<ByteSource> find_ogb_csv(const InputDirectory& directory, const std::string& stem);

// The arrays under one path prefix: CSV files without a header, or the members of data.npz.
class OgbArrays {
 public:
  OgbArrays(const InputDirectory& directory, std::string prefix)
      : directory_(directory), prefix_(std::move(prefix)) {}

  // Reads the array `name`, with '-' and '_' treated alike. T is the type of a CSV file's values: int64_t,
  // float or double. A missing value is NaN, or an error for integers.
  template <class T>
  std::optional<NpyArray> read_array(std::string_view name) const;
  // Reads an array that lists one count per graph, and fails unless there is one graph.
  std::optional<int64_t> read_count(std::string_view name) const;

  // The remaining functions read the optional arrays that `options` selects, and add the keys of the options
  // that they used to `dataset`.
  std::optional<NpyArray> read_weights(const InputOptions& options, Dataset& dataset) const;
  std::optional<NpyArray> read_node_times(const InputOptions& options, Dataset& dataset) const;
  EdgeColumnArrays read_edge_columns(int64_t edge_count, const InputOptions& options, Dataset& dataset) const;

 private:
  const InputDirectory& directory_;
  std::string prefix_;
};

// The directory under split/ that options.split selects among those with tables of nodes, or an empty string
// if there is none.
std::string select_ogb_split(const InputDirectory& directory, int split_index);

// A graph with raw/triplet-type-list.csv.gz.
Dataset read_typed_ogb(const InputDirectory& directory, const InputOptions& options);

}  // namespace shardsage::ingest
