// Metrics over the examples of all ranks, as scikit-learn defines them. All functions that take a group are
// collective. They compute on the device of their tensors. An undefined metric is null.
#pragma once

#include <shardsage/comm/group.h>
#include <shardsage/trainer/reporting/report.h>

#include <span>

namespace shardsage {

// roc_auc, average_precision and, for each K in `hits_cutoffs`, hits@K: the fraction of positive examples
// that score above the K-th highest negative one. `targets` is bool. Each rank holds only about 1 /
// group.size() of the scores.
nlohmann::json compute_ranking_metrics(const Group& group, const at::Tensor& scores,
                                       const at::Tensor& targets, std::span<const int> hits_cutoffs = {});

struct ColumnMetrics {
  nlohmann::json overall;
  // An object for each column.
  nlohmann::json columns;
};

// A label is predicted if its logit is above 0. The overall roc_auc and average_precision are means over the
// labels that have both positive and negative examples.
ColumnMetrics compute_multilabel_metrics(const Group& group, const at::Tensor& logits,
                                         const at::Tensor& targets);

// rmse, mae and r2. The overall values are means over the columns.
ColumnMetrics compute_regression_metrics(const Group& group, const at::Tensor& predicted,
                                         const at::Tensor& targets);

// The mean F1 of the classes that are present or predicted.
double compute_macro_f1(std::span<const ConfusionCount> confusions);

// The sum over the rows of 1 / rank, where rank is that of the row's first score in descending order. A tie
// adds half a rank.
double sum_reciprocal_ranks(const at::Tensor& scores);

}  // namespace shardsage
