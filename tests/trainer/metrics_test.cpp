// The expected values are those of scikit-learn 1.9.1 on the same 60 rows.
#include <shardsage/tensor/allocator.h>
#include <shardsage/trainer/lr_schedule.h>
#include <shardsage/trainer/options.h>
#include <shardsage/trainer/tasks/metrics.h>

#include "support/expect.h"
#include "support/world.h"

namespace shardsage {
namespace {

using test::get_world;

constexpr double kTolerance = 1e-12;

// The local rows of a 60-row table of cell(row, column). The row counts are uneven, and a fourth rank has
// none.
at::Tensor make_local_rows(int64_t column_count, const std::function<double(int64_t, int64_t)>& cell) {
  std::vector<double> cells;
  for (int64_t row = 0; row < 60; ++row) {
    if (row * row % 7 % 3 % get_world().size() != get_world().rank()) continue;
    for (int64_t column = 0; column < column_count; ++column) cells.push_back(cell(row, column));
  }
  return to_tensor(cells).view({std::ssize(cells) / column_count, column_count});
}

// The labels are: an informative one, one with many ties, one with only ties, two without positives, and one
// without negatives.
ColumnMetrics evaluate_six_labels() {
  const at::Tensor logits = make_local_rows(6, [](int64_t i, int64_t label) {
    return std::array<int64_t, 6>{
        i * 7 % 11 - 5, i * 5 % 3 - 1, 0, i * 13 % 17 - 8, -1, i * 3 % 7 - 2}[label];
  });
  const at::Tensor targets = make_local_rows(6, [](int64_t i, int64_t label) {
    return std::array{i * 7 % 11 + i * 3 % 5 > 7, i % 4 == 0, i % 3 == 0, false, false, true}[label];
  });
  return compute_multilabel_metrics(get_world(), logits, targets.gt(0));
}

TEST(Metrics, PerLabelMetricsMatchScikitLearn) {
  const nlohmann::json labels = evaluate_six_labels().columns;
  const std::array roc_auc{0.9693080357142857, 0.5, 0.5};
  const std::array precision{0.9541914852065229, 0.25, 1.0 / 3, 0.0, 0.0, 1.0};
  const std::array f1{0.8928571428571429, 0.2857142857142857, 0.0, 0.0, 0.0, 0.723404255319149};
  for (size_t i = 0; i < f1.size(); ++i) {
    EXPECT_NEAR(labels[i]["average_precision"], precision[i], kTolerance) << i;
    EXPECT_NEAR(labels[i]["f1"], f1[i], kTolerance) << i;
    if (i < roc_auc.size()) {
      EXPECT_NEAR(labels[i]["roc_auc"], roc_auc[i], kTolerance) << i;
    } else {
      EXPECT_TRUE(labels[i]["roc_auc"].is_null()) << i;
    }
  }
}

TEST(Metrics, OverallMultilabelMetricsMatchScikitLearn) {
  const nlohmann::json scores = evaluate_six_labels().overall;
  EXPECT_NEAR(scores["micro_f1"], 0.5493562231759657, kTolerance);
  EXPECT_NEAR(scores["macro_f1"], 0.3169959473150963, kTolerance);
  EXPECT_NEAR(scores["roc_auc"], 0.6564360119047619, kTolerance);
  EXPECT_NEAR(scores["average_precision"], 0.5125082728466187, kTolerance);
}

TEST(Metrics, RegressionMetricsOfLargeAndConstantTargetsMatchScikitLearn) {
  const at::Tensor targets = make_local_rows(
      3, [](int64_t i, int64_t column) { return std::array{i * 7 % 11 + 1e6, 2.0, 3.0}[column]; });
  const at::Tensor errors = make_local_rows(
      3, [](int64_t i, int64_t column) { return std::array{i * 3 % 5 - 1.5, i % 2 + 0.0, 0.0}[column]; });
  const auto [overall, columns] = compute_regression_metrics(get_world(), targets.add(errors), targets);
  EXPECT_NEAR(overall["rmse"], 0.7357022603955158, kTolerance);
  EXPECT_NEAR(overall["mae"], 0.6, kTolerance);
  EXPECT_NEAR(overall["r2"], 0.5927730187835829, kTolerance);
  EXPECT_EQ(columns[1]["r2"], 0.0);
  EXPECT_EQ(columns[2]["r2"], 1.0);
}

TEST(Metrics, MacroF1CountsClassesThatArePresentOrPredicted) {
  std::vector<ConfusionCount> confusions(60);
  for (int64_t i = 0; i < 60; ++i) confusions[i] = {i % 4, i * 7 % 11 < 6 ? i % 4 % 3 : 5, 1};
  EXPECT_NEAR(compute_macro_f1(confusions), 0.3814866760168303, kTolerance);
}

TEST(Metrics, HitsRequireAScoreAboveTheKthNegative) {
  // Each of the scores 0 to 29 belongs to one positive and one negative example.
  const at::Tensor scores = make_local_rows(1, [](int64_t i, int64_t) { return i % 30; }).flatten();
  const at::Tensor targets = make_local_rows(1, [](int64_t i, int64_t) { return i < 30; }).flatten().gt(0);
  const nlohmann::json metrics = compute_ranking_metrics(get_world(), scores, targets, std::array{1, 20, 31});
  EXPECT_EQ(metrics["hits@1"], 0.0);
  EXPECT_NEAR(metrics["hits@20"], 19.0 / 30, kTolerance);
  EXPECT_EQ(metrics["hits@31"], 1.0);
}

TEST(Metrics, ATieAddsHalfARank) {
  const at::Tensor scores = to_tensor(std::vector<float>{5, 1, 2, 1, 2, 3, 2, 2, 0}).view({3, 3});
  EXPECT_NEAR(sum_reciprocal_ranks(scores), 1 + 1 / 3.0 + 1 / 1.5, kTolerance);
}

TEST(LearningRate, IncreasesDuringWarmupAndThenFollowsTheSchedule) {
  TrainOptions options{.lr_schedule = "cosine", .warmup_steps = 4, .epochs = 2, .max_steps = 5};
  const auto get_factor = [&](int64_t step) {
    return compute_lr_factor(options, step, /*steps_per_epoch=*/8);
  };
  EXPECT_NEAR(get_factor(0), 0.25, kTolerance);
  EXPECT_NEAR(get_factor(4), 1, kTolerance);
  EXPECT_NEAR(get_factor(8), 0.75, kTolerance);
  options.lr_schedule = "linear";
  EXPECT_NEAR(get_factor(13), 0.25, kTolerance);
  options.lr_schedule = "constant";
  EXPECT_EQ(get_factor(15), 1);
}

}  // namespace
}  // namespace shardsage
