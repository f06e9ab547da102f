#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/io/cells.h>

#include <cmath>
#include <unordered_set>

namespace shardsage::ingest {
namespace {

std::vector<std::string> make_index_names(int64_t count) {
  std::vector<std::string> names(count);
  for (int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

bool is_non_integer(double value) { return !std::isnan(value) && value != std::trunc(value); }

Labels make_dense_labels(LabelKind kind, std::span<const double> values, int64_t column_count) {
  Labels labels{
      .kind = kind, .names = make_index_names(column_count), .values = {values.begin(), values.end()}};
  for (auto row = labels.values.begin(); row != labels.values.end(); row += column_count) {
    if (std::any_of(row, row + column_count, [](float value) { return std::isnan(value); })) {
      std::fill_n(row, column_count, kMissingLabel);
    }
  }
  return labels;
}

// Whether the first of the sorted `class_ids` marks unlabeled nodes: it is the only negative one, it is -1 or
// a sentinel such as -100, and it is not one of two classes of opposite signs.
bool starts_with_unlabeled_marker(std::span<const double> class_ids) {
  constexpr double kMaxSentinel = -9;
  if (class_ids.empty() || (class_ids[0] != -1 && class_ids[0] > kMaxSentinel)) return false;
  return class_ids.size() == 1 ||
         (class_ids[1] >= 0 && (class_ids.size() > 2 || class_ids[1] != -class_ids[0]));
}

// Replaces the values that options.no_label lists by NaN.
std::vector<double> clear_listed_values(std::span<const double> values, const LabelOptions& options) {
  std::vector<double> cleared(values.begin(), values.end());
  for (const std::string& text : options.no_label) {
    if (const std::optional<double> number = parse_number(text))
      std::ranges::replace(cleared, *number, double{kMissingLabel});
  }
  return cleared;
}

Labels encode_integer_classes(std::span<const double> values, const LabelOptions& options) {
  const auto non_integer = std::ranges::find_if(values, is_non_integer);
  if (non_integer != values.end())
    fail("{} has the label {}, which is not an integer class index", options.origin, *non_integer);
  std::vector<double> class_ids = find_unique_values(values);
  if (options.no_label.empty() && starts_with_unlabeled_marker(class_ids)) class_ids.erase(class_ids.begin());
  if (class_ids.empty()) return {};
  check_class_count(std::ssize(class_ids), options);
  Labels labels{.kind = LabelKind::classes};
  // If there are more than two dense, zero-based class ids, class c remains column c of the logits, even if
  // some classes have no node.
  const bool keeps_ids =
      class_ids.size() > 2 && class_ids.front() == 0 && class_ids.back() < 2.0 * std::ssize(class_ids);
  if (keeps_ids) {
    labels.names = make_index_names(static_cast<int64_t>(class_ids.back()) + 1);
  } else {
    for (const double value : class_ids) labels.names.push_back(fmt::format("{:.0f}", value + 0.0));
  }
  labels.classes.assign(values.size(), -1);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!(values[i] >= class_ids.front())) continue;
    labels.classes[i] =
        keeps_ids ? values[i] : std::ranges::lower_bound(class_ids, values[i]) - class_ids.begin();
  }
  return labels;
}

Labels convert_to_multilabel(const Labels& classes, const LabelOptions& options) {
  const int64_t column_count = std::ssize(classes.names);
  if (column_count == 0) return {};
  check_label_matrix_size(std::ssize(classes.classes), column_count, options);
  Labels multilabel{.kind = LabelKind::multilabel, .names = classes.names};
  for (const int32_t label : classes.classes) {
    multilabel.values.insert(multilabel.values.end(), column_count, label < 0 ? kMissingLabel : 0);
    if (label >= 0) multilabel.values[multilabel.values.size() - column_count + label] = 1;
  }
  return multilabel;
}

// Returns nullopt if any node has more than one label.
std::optional<Labels> convert_to_multiclass(const Labels& multilabel) {
  Labels classes{.kind = LabelKind::classes, .names = multilabel.names};
  const int64_t column_count = std::ssize(multilabel.names);
  for (auto row = multilabel.values.begin(); row != multilabel.values.end(); row += column_count) {
    const int64_t positive_count = std::count(row, row + column_count, 1.0F);
    if (positive_count > 1) return std::nullopt;
    classes.classes.push_back(positive_count == 0 ? -1 : std::find(row, row + column_count, 1.0F) - row);
  }
  return classes;
}

Labels parse_label_matrix(std::span<const double> values, int64_t column_count, const LabelOptions& options) {
  check_class_count(column_count, options);
  const auto non_binary = std::ranges::find_if(
      values, [](double value) { return value != 0 && value != 1 && value != -1 && value == value; });
  if (options.kind == LabelKind::numbers || (!options.kind && non_binary != values.end())) {
    return make_dense_labels(LabelKind::numbers, values, column_count);
  }
  if (non_binary != values.end())
    fail("{} has the value {}; a label matrix must contain only 0 and 1", options.origin, *non_binary);
  std::vector<double> indicators(values.begin(), values.end());
  std::ranges::replace(indicators, -1.0, double{kMissingLabel});
  Labels multilabel = make_dense_labels(LabelKind::multilabel, indicators, column_count);
  if (options.kind == LabelKind::multilabel) return multilabel;
  std::optional<Labels> classes = convert_to_multiclass(multilabel);
  require(classes || !options.kind,
          "{} assigns multiple labels to a node, so it cannot be read as multi-class labels", options.origin);
  return classes ? std::move(*classes) : std::move(multilabel);
}

}  // namespace

void check_class_count(int64_t count, const LabelOptions& options) {
  require(count <= kMaxClasses, "{} has {} distinct labels; the limit is {}", options.origin, count,
          kMaxClasses);
}

void check_label_matrix_size(int64_t node_count, int64_t label_count, const LabelOptions& options) {
  require(node_count * label_count <= kMaxLabelMatrixSize,
          "{} has {} labels for each of {} nodes; the limit is {} values in total", options.origin,
          label_count, node_count, kMaxLabelMatrixSize);
}

std::vector<double> find_unique_values(std::span<const double> values) {
  std::unordered_set<double> seen;
  for (const double value : values) {
    if (!std::isnan(value)) seen.insert(value);
  }
  std::vector<double> distinct(seen.begin(), seen.end());
  std::ranges::sort(distinct);
  return distinct;
}

bool are_plus_minus_one(std::span<const double> values) {
  return std::ranges::all_of(values,
                             [](double value) { return std::abs(value) == 1 || std::isnan(value); }) &&
         find_unique_values(values).size() == 2;
}

// Integers count as regression targets if there are many distinct values, and these either rarely repeat or
// are sparse in their range.
bool are_regression_targets(std::span<const double> values) {
  if (std::ranges::any_of(values, is_non_integer)) return true;
  const std::vector<double> distinct = find_unique_values(values);
  const int64_t distinct_count = std::ssize(distinct);
  if (distinct_count <= 32) return false;
  const int64_t labeled_count = std::ranges::count_if(values, [](double value) { return value >= 0; });
  const bool is_sparse_range = distinct.back() - distinct.front() > 2.0 * distinct_count;
  return labeled_count < 2 * distinct_count ||
         (is_sparse_range && (labeled_count < 8 * distinct_count || distinct_count > 256));
}

Labels parse_numeric_labels(std::span<const double> values, int64_t column_count,
                            const LabelOptions& options) {
  std::vector<double> cleared;
  if (!options.no_label.empty()) values = cleared = clear_listed_values(values, options);
  if (options.kind == LabelKind::none ||
      std::ranges::all_of(values, [](double value) { return std::isnan(value); })) {
    return {};
  }
  for (size_t i = 0; i < values.size(); ++i) {
    require(!(std::abs(values[i]) > std::numeric_limits<float>::max()), "{}: the label in row {} is {}",
            options.origin, i / column_count, values[i]);
  }
  if (column_count > 1) return parse_label_matrix(values, column_count, options);
  if (options.kind == LabelKind::numbers || (!options.kind && are_regression_targets(values))) {
    return make_dense_labels(LabelKind::numbers, values, 1);
  }
  Labels classes = encode_integer_classes(values, options);
  return options.kind == LabelKind::multilabel ? convert_to_multilabel(classes, options) : std::move(classes);
}

bool has_label(const Labels& labels, int64_t input_index) {
  if (labels.kind == LabelKind::none) return false;
  if (labels.kind == LabelKind::classes) return labels.classes[input_index] >= 0;
  return !std::isnan(labels.values[input_index * labels.names.size()]);
}

std::string describe_labels(const Labels& labels) {
  const size_t count = labels.names.size();
  switch (labels.kind) {
    case LabelKind::classes:
      return fmt::format("{} classes", count);
    case LabelKind::multilabel:
      return fmt::format("{} labels (multi-label)", count);
    case LabelKind::numbers:
      return count == 1 ? "1 regression target" : fmt::format("{} regression targets", count);
    default:
      return "none";
  }
}

}  // namespace shardsage::ingest
