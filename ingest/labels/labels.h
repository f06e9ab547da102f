// Infers the label kind (multi-class, multi-label or regression targets) and assigns class indices.
#pragma once

#include <shardsage/io/npy.h>
#include <shardsage/store/dataset.h>

#include <optional>

namespace shardsage::ingest {

inline constexpr float kMissingLabel = std::numeric_limits<float>::quiet_NaN();

struct LabelOptions {
  // The file or column that the labels come from, for messages.
  std::string origin;
  std::optional<LabelKind> kind;
  // See InputOptions::no_label.
  std::vector<std::string> no_label;
};

// `values` has `column_count` values per node. NaN or a negative class index marks an unlabeled node.
Labels parse_numeric_labels(std::span<const double> values, int64_t column_count,
                            const LabelOptions& options);

// `cells` has one cell per node: a class name, a number, or several joined by ';' or '|'. An empty cell marks
// an unlabeled node.
Labels parse_text_labels(std::vector<std::string> cells, const LabelOptions& options);

// `cells` holds one label column, or several numeric or Boolean columns in row-major order.
Labels parse_label_columns(std::vector<std::string> cells, const std::vector<std::string>& columns,
                           const LabelOptions& options);

// These throw Error above kMaxClasses and kMaxLabelMatrixSize, respectively.
void check_class_count(int64_t count, const LabelOptions& options);
void check_label_matrix_size(int64_t node_count, int64_t label_count, const LabelOptions& options);

// Heuristic: whether scalar labels are regression targets rather than class indices.
bool are_regression_targets(std::span<const double> values);
// Whether the distinct values are exactly -1 and 1. Such labels are two classes: treating -1 as unlabeled
// would leave only one.
bool are_plus_minus_one(std::span<const double> values);
// Sorted in ascending order, without NaN.
std::vector<double> find_unique_values(std::span<const double> values);

bool has_label(const Labels& labels, int64_t input_index);

// Finds two names that differ only in case, Unicode width or a trailing period, which usually indicates
// a typo.
std::optional<std::pair<std::string, std::string>> find_similar_names(const std::vector<std::string>& names);

// Returns a summary such as "7 classes".
std::string describe_labels(const Labels& labels);

}  // namespace shardsage::ingest
