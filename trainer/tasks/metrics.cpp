#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>
#include <fmt/format.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/metrics.h>

#include <map>

namespace shardsage {
namespace {

using nlohmann::json;

// The bucket of each key in a sample sort, which is the rank that sorts it. Rank 0 gets the lowest keys, and
// equal keys go to the same rank.
at::Tensor assign_sort_buckets(const Group& group, const at::Tensor& keys) {
  constexpr int64_t kSampleCount = 64;
  const at::Device device = keys.device();
  const at::Tensor rows =
      tabulate<Row>(kSampleCount, [&](int64_t i) { return i * keys.numel() / kSampleCount; });
  const at::Tensor samples =
      keys.numel() > 0 ? gather_rows(keys, rows.to(device)).cpu() : allocate_pooled({kSampleCount}).zero_();
  const at::Tensor splitters = sort_floats(group.all_gather(samples).flatten())
                                   .slice(0, kSampleCount - 1, -1, kSampleCount)
                                   .contiguous();
  return at::searchsorted(splitters.to(device), keys, /*out_int32=*/true);
}

// This rank's bucket of the negated scores, ascending.
struct SortedKeys {
  at::Tensor positives;
  at::Tensor negatives;
};

SortedKeys sort_across_ranks(const Group& group, const at::Tensor& scores, const at::Tensor& targets) {
  const at::Tensor keys = scores.to(at::kFloat).nan_to_num().neg().contiguous();
  const AllToAllPlan plan(group, group.size() > 1 ? assign_sort_buckets(group, keys) : at::Tensor());
  const at::Tensor local_keys = plan.send(keys);
  const at::Tensor local_targets = plan.send(targets.contiguous());
  return {sort_floats(gather_rows(local_keys, find_positions(local_targets))),
          sort_floats(gather_rows(local_keys, find_positions(local_targets.logical_not())))};
}

double divide_or_zero(double numerator, double denominator) {
  return denominator > 0 ? numerator / denominator : 0;
}

// The mean of the metric `name` over the columns in which `required_metric` is not null.
json average_columns(const json& columns, const char* name, const char* required_metric) {
  double sum = 0;
  int64_t count = 0;
  for (const json& column : columns) {
    if (column[required_metric].is_null()) continue;
    sum += column[name].get<double>();
    ++count;
  }
  return count > 0 ? json(sum / count) : json();
}

}  // namespace

json compute_ranking_metrics(const Group& group, const at::Tensor& scores, const at::Tensor& targets,
                             std::span<const int> hits_cutoffs) {
  const SortedKeys keys = sort_across_ranks(group, scores, targets);
  const at::Tensor counts =
      group.all_gather(to_tensor(std::vector{keys.positives.numel(), keys.negatives.numel()}));
  const at::Tensor earlier_counts = counts.slice(0, 0, group.rank()).sum(0);
  // For each positive example: the number of keys in `sorted`, over all ranks, with a higher score or, with
  // `include_ties`, an equal one.
  const auto count_higher = [&](const at::Tensor& sorted, int column, bool include_ties) {
    return at::searchsorted(sorted, keys.positives, /*out_int32=*/false, /*right=*/include_ties)
        .to(at::kDouble)
        .add_(earlier_counts[column].item());
  };
  const at::Tensor true_positives = count_higher(keys.positives, 0, /*include_ties=*/true);
  const at::Tensor false_positives = count_higher(keys.negatives, 1, /*include_ties=*/true);

  enum Sum { kDiscordantPairs, kPrecisions, kHits };
  std::vector sums{
      count_higher(keys.negatives, 1, /*include_ties=*/false).add_(false_positives).sum().div_(2),
      true_positives.div(true_positives.add(false_positives)).sum()};
  for (const int k : hits_cutoffs) sums.push_back(false_positives.lt(k).sum(at::kDouble));

  const at::Tensor totals = all_reduce_float64(group, at::stack(sums));
  const auto total = as_span<const double>(totals);
  const auto positive_count = counts.select(1, 0).sum().item<double>();
  const double pair_count = positive_count * counts.select(1, 1).sum().item<double>();
  json result{
      {"roc_auc", pair_count > 0 ? json((pair_count - total[kDiscordantPairs]) / pair_count) : json()},
      {"average_precision", divide_or_zero(total[kPrecisions], positive_count)}};
  for (size_t i = 0; i < hits_cutoffs.size(); ++i)
    result[fmt::format("hits@{}", hits_cutoffs[i])] = divide_or_zero(total[kHits + i], positive_count);
  return result;
}

ColumnMetrics compute_multilabel_metrics(const Group& group, const at::Tensor& logits,
                                         const at::Tensor& targets) {
  const at::Tensor predicted = logits.gt(0);
  const at::Tensor correct_counts = all_reduce_float64(group, predicted.logical_and(targets).sum(0));
  const at::Tensor predicted_counts = all_reduce_float64(group, predicted.sum(0));
  const at::Tensor target_counts = all_reduce_float64(group, targets.sum(0));
  const auto compute_f1 = [](const at::Tensor& correct, const at::Tensor& predicted_and_target) {
    return divide_or_zero(2 * correct.sum().item<double>(), predicted_and_target.sum().item<double>());
  };
  json columns = json::array();
  for (int64_t label = 0; label < logits.size(1); ++label) {
    json& column = columns.emplace_back(
        compute_ranking_metrics(group, logits.select(1, label), targets.select(1, label)));
    column["f1"] = compute_f1(correct_counts[label], predicted_counts[label].add(target_counts[label]));
    column["nodes"] = target_counts[label].item<int64_t>();
  }
  return {{{"micro_f1", compute_f1(correct_counts, predicted_counts.add(target_counts))},
           {"macro_f1", average_columns(columns, "f1", "f1")},
           {"roc_auc", average_columns(columns, "roc_auc", "roc_auc")},
           {"average_precision", average_columns(columns, "average_precision", "roc_auc")}},
          columns};
}

ColumnMetrics compute_regression_metrics(const Group& group, const at::Tensor& predicted,
                                         const at::Tensor& targets) {
  const at::Tensor values = targets.to(at::kDouble);
  const at::Tensor errors = predicted.sub(values);
  const auto count = all_reduce_scalar<double>(group, targets.size(0));
  const at::Tensor squared_errors = all_reduce_float64(group, errors.square().sum(0));
  const at::Tensor absolute_errors = all_reduce_float64(group, errors.abs().sum(0));
  const at::Tensor squared_deviations = all_reduce_float64(
      group,
      values.sub(all_reduce_float64(group, values.sum(0)).div(count).to(values.device())).square().sum(0));
  json columns = json::array();
  for (int64_t i = 0; i < targets.size(1); ++i) {
    const auto squared_error = squared_errors[i].item<double>();
    const auto squared_deviation = squared_deviations[i].item<double>();
    const double r2 = squared_deviation > 0 ? 1 - squared_error / squared_deviation
                      : squared_error == 0  ? 1
                                            : 0;
    columns.push_back({{"rmse", std::sqrt(squared_error / count)},
                       {"mae", absolute_errors[i].item<double>() / count},
                       {"r2", count > 1 ? json(r2) : json()}});
  }
  json overall;
  for (const char* name : {"rmse", "mae", "r2"}) overall[name] = average_columns(columns, name, name);
  return {overall, columns};
}

double compute_macro_f1(std::span<const ConfusionCount> confusions) {
  std::map<int64_t, int64_t> correct_counts;
  std::map<int64_t, int64_t> predicted_and_target_counts;
  for (const auto& [true_class, predicted_class, count] : confusions) {
    predicted_and_target_counts[true_class] += count;
    predicted_and_target_counts[predicted_class] += count;
    if (true_class == predicted_class) correct_counts[true_class] += count;
  }
  double sum = 0;
  for (const auto& [label, count] : predicted_and_target_counts)
    sum += divide_or_zero(2 * correct_counts[label], count);
  return divide_or_zero(sum, predicted_and_target_counts.size());
}

double sum_reciprocal_ranks(const at::Tensor& scores) {
  const at::Tensor positive = scores.narrow(1, 0, 1);
  const at::Tensor negatives = scores.slice(1, 1);
  const at::Tensor higher_count =
      negatives.gt(positive).sum(1).add(negatives.ge(positive).sum(1)).to(at::kDouble).div(2);
  return higher_count.add(1).reciprocal().sum().item<double>();
}

}  // namespace shardsage
