// Features of a category with too many values for one feature each: how frequent the value is, and the mean
// label of the training rows that have it (target encoding).
//
// A row's own label must not enter its features. The rows are therefore divided into folds by a hash of their
// id, and each row, in any split, gets the mean over the other folds.
#pragma once

#include <shardsage/store/dataset.h>

#include <array>

namespace shardsage::ingest {

inline constexpr int kFoldCount = 5;

uint8_t compute_fold(std::string_view id);

// The labels of a table's rows, for target encoding.
struct TrainingLabels {
  const Labels& labels;
  std::span<const Split> splits;
  // The index in `labels` and `splits` of the table's first row.
  int64_t first_index = 0;
  // A sample of the graph's edges, as pairs of rows.
  std::vector<std::array<InputIndex, 2>> edge_sample;
};

// The rows of a category column. `codes` are indices into `counts`, and `keys` are the codes to fit.
struct CategoryRows {
  std::span<const int32_t> codes;
  std::span<const uint8_t> folds;
  std::span<const int64_t> counts;
  std::span<const int32_t> keys;
};

// Returns a matrix of keys by kFoldCount by features, with two hexadecimal digits a value. The first feature
// is the frequency. A label gets a feature only if `training` is given and the category predicts it.
std::string fit_category_statistics(const CategoryRows& rows, const TrainingLabels* training);

std::vector<float> decode_category_statistics(std::string_view statistics);

}  // namespace shardsage::ingest
