#include <ATen/ops/cat.h>
#include <shardsage/base/error.h>
#include <shardsage/tensor/allocator.h>
#include <shardsage/trainer/prediction/label_columns.h>

namespace shardsage {
namespace {

// The columns are the index of the most probable class, its probability and, for two classes, the probability
// of each.
at::Tensor reduce_to_best_class(const at::Tensor& logits) {
  const at::Tensor probabilities = logits.softmax(1);
  const auto [max_probabilities, classes] = probabilities.max(1, /*keepdim=*/true);
  return at::cat(
      {classes.to(at::kFloat), max_probabilities, probabilities.slice(1, 0, logits.size(1) == 2 ? 2 : 0)}, 1);
}

std::vector<std::string> join_predicted_labels(const at::Tensor& logits,
                                               const std::vector<std::string>& names) {
  std::vector<std::string> lists(logits.size(0));
  const auto logit = as_span<const float>(logits);
  for (size_t i = 0; i < logit.size(); ++i) {
    std::string& list = lists[i / names.size()];
    if (logit[i] > 0) list += (list.empty() ? "" : ";") + names[i % names.size()];
  }
  return lists;
}

}  // namespace

std::vector<ColumnSpec> make_label_columns(const ModelMetadata& metadata) {
  const LabelKind kind = metadata.label_kind;
  const std::vector<std::string>& names = metadata.label_names;
  std::vector<ColumnSpec> columns;
  if (kind != LabelKind::numbers) columns.push_back({"label", ColumnType::text});
  if (kind == LabelKind::classes) columns.push_back({"probability", ColumnType::real});
  // With two classes, each also gets a probability column, by which the rows can be ranked.
  if (kind == LabelKind::classes && names.size() != 2) return columns;
  const char* prefix = kind == LabelKind::numbers ? "prediction" : "probability";
  for (const std::string& name : names)
    columns.push_back({names.size() == 1 ? prefix : fmt::format("{}_{}", prefix, name), ColumnType::real});
  return columns;
}

at::Tensor reduce_label_outputs(const ModelMetadata& metadata, const at::Tensor& outputs) {
  if (metadata.label_kind == LabelKind::classes) return reduce_to_best_class(outputs);
  if (metadata.label_kind != LabelKind::numbers) return outputs;
  const at::Tensor numbers = metadata.label_scaling.to_labels(outputs);
  return (metadata.options.label_transform == LabelTransform::log ? numbers.exp() : numbers).to(at::kFloat);
}

std::vector<ColumnValues> make_label_values(const ModelMetadata& metadata, const at::Tensor& reduced) {
  std::vector<ColumnValues> columns;
  const std::vector<std::string>& names = metadata.label_names;
  if (metadata.label_kind == LabelKind::classes) {
    std::vector<std::string> labels;
    for (const at::Tensor classes = reduced.select(1, 0).contiguous();
         const float index : as_span<const float>(classes))
      labels.push_back(names[static_cast<size_t>(index)]);
    columns.emplace_back(std::move(labels));
    append_real_values(columns, reduced.slice(1, 1));
  } else if (metadata.label_kind == LabelKind::multilabel) {
    columns.emplace_back(join_predicted_labels(reduced, names));
    append_real_values(columns, reduced.sigmoid());
  } else {
    append_real_values(columns, reduced);
  }
  return columns;
}

ColumnValues make_real_values(const at::Tensor& column) {
  const auto values = as_span<const float>(column);
  return std::vector<float>(values.begin(), values.end());
}

void append_real_values(std::vector<ColumnValues>& columns, const at::Tensor& matrix) {
  for (const at::Tensor& column : matrix.t().contiguous().unbind())
    columns.push_back(make_real_values(column));
}

}  // namespace shardsage
