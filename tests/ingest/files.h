// Helpers that write small input files and convert a Dataset to easily compared values.
#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/io/npy_header.h>

#include <cmath>

#include "support/expect.h"
#include "support/scratch.h"

namespace shardsage::test {

using EdgePairs = std::vector<std::pair<InputIndex, InputIndex>>;

template <class T>
std::string make_npy(std::string_view type, const std::vector<int64_t>& shape, const std::vector<T>& values) {
  return make_npy_header(type, shape) +
         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

inline EdgePairs read_edge_pairs(const Dataset& dataset) {
  std::vector<InputIndex> sources(dataset.edges.count);
  std::vector<InputIndex> destinations(dataset.edges.count);
  dataset.edges.read(0, {sources, destinations});
  EdgePairs pairs;
  for (size_t i = 0; i < sources.size(); ++i) pairs.emplace_back(sources[i], destinations[i]);
  return pairs;
}

inline std::vector<float> read_dense_features(const Dataset& dataset) {
  const Features& features = dataset.features;
  std::vector<float> rows(dataset.node_count * features.dimension);
  if (features.is_sparse()) {
    for (int64_t row = 0; row < dataset.node_count; ++row) {
      for (int64_t i = features.sparse.indptr[row]; i < features.sparse.indptr[row + 1]; ++i) {
        rows[row * features.dimension + features.sparse.indices[i]] = features.sparse.values[i];
      }
    }
  } else if (features.dimension > 0) {
    features.read_dense(0, rows);
  }
  return rows;
}

// Formats the edges with their external ids, as in "a>b b>c".
inline std::string format_edges(const Dataset& dataset) {
  std::string text;
  for (const auto& [source, destination] : read_edge_pairs(dataset)) {
    text +=
        fmt::format("{}{}>{}", text.empty() ? "" : " ", dataset.names[source], dataset.names[destination]);
  }
  return text;
}

inline std::vector<float> read_edge_weights(const Dataset& dataset) {
  std::vector<InputIndex> endpoints(dataset.edges.count);
  std::vector<float> weights(dataset.edges.count);
  dataset.edges.read(0, {endpoints, endpoints, weights});
  return weights;
}

inline auto has_note(const std::string& substring) {
  return testing::Field(&Dataset::notes, testing::Contains(testing::HasSubstr(substring)));
}

using Files = std::map<std::string, std::string>;

// Writes `files` to a temporary directory and reads it. Also reads all edges and features, because they are
// validated lazily.
inline Dataset read_files(const Files& files, InputOptions options = {}) {
  const ScratchDirectory directory;
  for (const auto& [name, bytes] : files) {
    std::filesystem::create_directories((directory / name).parent_path());
    write_text(directory / name, bytes);
  }
  options.data = directory.path();
  Dataset dataset = read_dataset(options);
  read_edge_pairs(dataset);
  read_dense_features(dataset);
  return dataset;
}

// Returns a callable for EXPECT_THAT(make_reader(files), fails_with(...)).
inline auto make_reader(const Files& files, const InputOptions& options = {}) {
  return [=] { read_files(files, options); };
}

}  // namespace shardsage::test
