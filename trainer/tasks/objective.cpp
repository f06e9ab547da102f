#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/stack.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/nn/cross_entropy.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/tasks/metrics.h>
#include <shardsage/trainer/tasks/objective.h>

namespace shardsage {
namespace {

using nlohmann::json;

class LabelObjective : public Objective {
 public:
  LabelObjective(const TaskInputs& inputs, const ExampleLabels& examples)
      : group_(inputs.group), names_(examples.names), labels_(examples.labels) {
    const auto splits = as_span<const uint8_t>(examples.splits);
    for (const Split split : {Split::train, Split::valid, Split::test}) {
      rows_[split] = find_positions(splits.size(),
                                    [&](int64_t row) { return static_cast<Split>(splits[row]) == split; });
      counts_[split] = all_reduce_scalar(group_, rows_[split].numel());
    }
    require(counts_[Split::train] > 0, "the graph has no labeled training examples");
  }

  int64_t get_output_dimension() const override { return std::ssize(names_); }
  int64_t count_examples(Split split) const override { return counts_.at(split); }
  const at::Tensor& get_rows(Split split) const override { return rows_.at(split); }
  at::Tensor gather_targets(Split split) const override { return gather_labels(split); }

 protected:
  at::Tensor gather_labels(Split split, at::Device device = at::kCPU) const {
    return gather_rows(labels_, get_rows(split)).to(device);
  }
  // Collective. The mean over all examples of `split`, given the `sum` over its local examples.
  at::Tensor compute_global_mean(Split split, const at::Tensor& sum) const {
    return all_reduce_float64(group_, sum).div(count_examples(split));
  }

  const Group& group_;
  std::vector<std::string> names_;
  at::Tensor labels_;

 private:
  std::map<Split, at::Tensor> rows_;
  std::map<Split, int64_t> counts_;
};

class ClassificationObjective : public LabelObjective {
 public:
  ClassificationObjective(const TaskInputs& inputs, const ExampleLabels& examples)
      : LabelObjective(inputs, examples) {
    const at::Tensor frequencies =
        compute_global_mean(Split::train, gather_labels(Split::train).bincount({}, std::ssize(names_)));
    if (inputs.options.class_weights == ClassWeights::balanced)
      class_weights_ = frequencies.mul(frequencies.count_nonzero())
                           .reciprocal()
                           .masked_fill_(frequencies.eq(0), 1)
                           .to(at::kFloat);
    if (names_.size() != 2) return;
    const std::array<std::string_view, 8> positive_names{"1",    "1.0", "true", "True",
                                                         "TRUE", "yes", "Yes",  "YES"};
    const bool first_is_rarer = frequencies[0].item<double>() < frequencies[1].item<double>();
    positive_class_ = first_is_rarer && std::ranges::count(positive_names, names_[1]) == 0 ? 0 : 1;
  }

  // With two classes or class weights, accuracy would select a model that neglects the rare classes.
  SelectionMetric get_selection_metric() const override {
    return {positive_class_ ? "roc_auc" : class_weights_.defined() ? "macro_f1" : "accuracy"};
  }

  std::vector<std::string> list_notes() const override {
    if (!positive_class_) return {};
    return {fmt::format("task: two classes, of which '{}' is the positive one", names_[*positive_class_])};
  }

  at::Tensor compute_loss(const at::Tensor& outputs, const at::Tensor& targets) const override {
    // For few classes, LibTorch's gradient is the faster one: it launches fewer kernels.
    constexpr int64_t kMinInPlaceClasses = 1024;
    if (outputs.size(1) < kMinInPlaceClasses)
      return compute_cross_entropy(outputs, targets, at::Reduction::Sum);
    return sum_cross_entropy(outputs, targets.to(at::kLong), to_device(class_weights_, outputs.device()));
  }

  OutputReducer make_output_reducer(Split split, at::Device device) const override {
    return {get_output_dimension(),
            [this, labels = gather_labels(split, device)](int64_t begin, const at::Tensor& logits) {
              const at::Tensor losses =
                  compute_cross_entropy(logits, labels.narrow(0, begin, logits.size(0)), at::Reduction::None);
              const at::Tensor margins =
                  positive_class_
                      ? logits.select(1, *positive_class_).sub(logits.select(1, 1 - *positive_class_))
                      : losses;
              return at::stack({logits.argmax(1).to(at::kFloat), losses, margins}, 1);
            }};
  }

  json evaluate(const at::Tensor& outputs, Split split, Report* report) const override {
    if (report != nullptr) report->confusions = count_confusions(outputs, split);
    const at::Tensor labels = gather_labels(split, outputs.device());
    json metrics;
    if (positive_class_) {
      metrics = compute_multilabel_metrics(group_, outputs.narrow(1, kMargin, 1),
                                           labels.eq(*positive_class_).unsqueeze(1))
                    .columns[0];
      metrics.erase("nodes");
    }
    if (class_weights_.defined()) metrics["macro_f1"] = compute_macro_f1(count_confusions(outputs, split));
    metrics["accuracy"] =
        compute_global_mean(split, outputs.select(1, kPrediction).eq(labels).sum()).item<double>();
    metrics["loss"] = compute_global_mean(split, outputs.select(1, kLoss).sum(at::kDouble)).item<double>();
    return metrics;
  }

 private:
  // The columns of the reduced output. A class index is exact in float32, and the margin is for two classes.
  enum ReducedColumn { kPrediction, kLoss, kMargin };

  at::Tensor compute_cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                                   int64_t reduction) const {
    return at::cross_entropy_loss(logits, labels.to(at::kLong), to_device(class_weights_, logits.device()),
                                  reduction);
  }

  std::vector<ConfusionCount> count_confusions(const at::Tensor& outputs, Split split) const {
    const at::Tensor predicted = outputs.select(1, kPrediction).to(at::kCPU, at::kLong).contiguous();
    const at::Tensor labels = gather_labels(split);
    std::map<std::pair<int64_t, int64_t>, int64_t> counts;
    for (const int64_t* next_prediction = predicted.const_data_ptr<int64_t>();
         const int32_t true_class : as_span<const int32_t>(labels))
      ++counts[{true_class, *next_prediction++}];
    std::vector<ConfusionCount> entries;
    for (const std::string& rank_counts : group_.all_gather(json(counts).dump())) {
      for (const json& entry : json::parse(rank_counts))
        entries.push_back({entry[0][0], entry[0][1], entry[1]});
    }
    return entries;
  }

  at::Tensor class_weights_;
  // Set only if there are two classes.
  std::optional<int64_t> positive_class_;
};

// An objective with several label columns, whose metrics are computed for each column.
class ColumnObjective : public LabelObjective {
 public:
  using LabelObjective::LabelObjective;

  json evaluate(const at::Tensor& outputs, Split split, Report* report) const override {
    auto [metrics, columns] = compute_metrics(outputs, split);
    if (report != nullptr) report->label_metrics = std::move(columns);
    metrics["loss"] =
        compute_global_mean(split, compute_loss(outputs, gather_labels(split, outputs.device())))
            .item<double>();
    return metrics;
  }

 private:
  virtual ColumnMetrics compute_metrics(const at::Tensor& outputs, Split split) const = 0;
};

class MultilabelObjective : public ColumnObjective {
 public:
  MultilabelObjective(const TaskInputs& inputs, const ExampleLabels& examples)
      : ColumnObjective(inputs, examples) {
    if (inputs.options.class_weights != ClassWeights::balanced) return;
    const at::Tensor frequencies =
        compute_global_mean(Split::train, gather_labels(Split::train).gt(0).sum(0));
    class_weights_ = frequencies.reciprocal()
                         .sub_(1)
                         .masked_fill_(frequencies.eq(0).logical_or(frequencies.eq(1)), 1)
                         .to(at::kFloat);
  }

  SelectionMetric get_selection_metric() const override { return {"roc_auc"}; }

  at::Tensor compute_loss(const at::Tensor& outputs, const at::Tensor& targets) const override {
    return at::binary_cross_entropy_with_logits(
               outputs, targets, {}, to_device(class_weights_, outputs.device()), at::Reduction::Sum)
        .div(outputs.size(1));
  }

 private:
  ColumnMetrics compute_metrics(const at::Tensor& outputs, Split split) const override {
    return compute_multilabel_metrics(group_, outputs, gather_labels(split, outputs.device()).gt(0));
  }

  // For each label, the loss weight of its positive examples (PyTorch's pos_weight).
  at::Tensor class_weights_;
};

void require_positive_labels(const Group& group, const ExampleLabels& examples) {
  constexpr int64_t kNoKey = std::numeric_limits<int64_t>::max();
  const at::Tensor is_invalid =
      examples.labels.le(0).any(1).logical_and(examples.splits.ne(static_cast<int>(Split::none)));
  const at::Tensor keys = examples.sort_keys.masked_select(is_invalid);
  const int64_t key =
      all_reduce_scalar(group, keys.numel() > 0 ? keys.min().item<int64_t>() : kNoKey, ReduceOp::min);
  if (key == kNoKey) return;
  const at::Tensor rows = examples.sort_keys.eq(key).nonzero().flatten();
  const at::Tensor labels = all_reduce_float64(group, examples.labels.index_select(0, rows).sum(0));
  fail("{} needs labels above 0, but {} has {}", "label-transform"_option.with_value("log"),
       examples.describe_example(rows.numel() > 0 ? rows[0].item<int64_t>() : -1),
       labels.min().item<float>());
}

// The model fits standardized labels, so that the learning rate does not depend on their unit.
class RegressionObjective : public ColumnObjective {
 public:
  RegressionObjective(const TaskInputs& inputs, const ExampleLabels& examples)
      : ColumnObjective(inputs, examples),
        uses_log_transform_(inputs.options.label_transform == LabelTransform::log) {
    if (uses_log_transform_) {
      require_positive_labels(group_, examples);
      labels_ = labels_.log();
    }
    const at::Tensor labels = gather_labels(Split::train).to(at::kDouble);
    const at::Tensor means = compute_global_mean(Split::train, labels.sum(0));
    const at::Tensor variances = compute_global_mean(Split::train, labels.sub(means).square().sum(0));
    for (const double mean : as_span<const double>(means)) scaling_.shift.push_back(mean);
    for (const double variance : as_span<const double>(variances))
      scaling_.scale.push_back(variance > 0 ? std::sqrt(variance) : 1);
  }

  // Unlike RMSE, R^2 weights all label columns equally, whatever their scale.
  SelectionMetric get_selection_metric() const override { return {"r2"}; }
  LabelScaling get_label_scaling() const override { return scaling_; }

  std::vector<std::string> list_notes() const override {
    return {uses_log_transform_ ? "task: regression, fitted and scored on the natural logarithm of the labels"
                                : "task: regression"};
  }

  at::Tensor compute_loss(const at::Tensor& outputs, const at::Tensor& targets) const override {
    return outputs.sub(scaling_.to_outputs(targets)).square().sum().div(outputs.size(1));
  }

 private:
  ColumnMetrics compute_metrics(const at::Tensor& outputs, Split split) const override {
    return compute_regression_metrics(group_, scaling_.to_labels(outputs),
                                      gather_labels(split, outputs.device()));
  }

  bool uses_log_transform_;
  LabelScaling scaling_;
};

}  // namespace

std::unique_ptr<Objective> make_objective(const TaskInputs& inputs, const ExampleLabels& examples) {
  const LabelKind expected = get_required_label_kind(inputs.options).value_or(examples.kind);
  require(expected == examples.kind,
          "the store {} has its labels as '{}', but the task needs '{}': train on the files that the store "
          "was created from",
          inputs.store.string(), get_name(examples.kind), get_name(expected));
  require(inputs.options.task != TaskKind::binary || examples.names.size() == 2,
          "{} needs two classes, but the graph has {}", "task"_option.with_value("binary"),
          examples.names.size());
  if (examples.kind == LabelKind::classes) return std::make_unique<ClassificationObjective>(inputs, examples);
  if (examples.kind == LabelKind::multilabel) return std::make_unique<MultilabelObjective>(inputs, examples);
  require(inputs.options.class_weights == ClassWeights::none, "{} is for class labels, but these are numbers",
          "class-weights"_option);
  return std::make_unique<RegressionObjective>(inputs, examples);
}

}  // namespace shardsage
