#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/encoders/category_statistics.h>

#include <charconv>
#include <cmath>
#include <numeric>

namespace shardsage::ingest {
namespace {

// Values from -4 to 4 are stored in one byte.
constexpr double kStepsPerUnit = 32;
constexpr int kZeroStep = 128;

// A neighbor with the same category would carry a node's own label back to it, and the model would learn
// that.
bool do_neighbors_share_categories(const CategoryRows& rows, const TrainingLabels& training) {
  const auto shared_count = std::ranges::count_if(training.edge_sample, [&](const auto& edge) {
    // Among many rows of one category, a single label has no influence.
    constexpr int64_t kMaxInfluentialCount = 200;
    const int32_t code = rows.codes[edge[0]];
    return edge[0] != edge[1] && code == rows.codes[edge[1]] && rows.counts[code] < kMaxInfluentialCount;
  });
  return 20 * shared_count > std::ssize(training.edge_sample);
}

// The label columns to encode: the most frequent classes, or the first columns of a label matrix.
std::vector<int32_t> choose_targets(const TrainingLabels& training) {
  constexpr size_t kMaxTargets = 4;
  const Labels& labels = training.labels;
  std::vector<int32_t> targets(labels.names.size());
  std::iota(targets.begin(), targets.end(), 0);
  if (labels.kind == LabelKind::classes) {
    std::vector<int64_t> counts(targets.size());
    for (size_t row = 0; row < training.splits.size(); ++row) {
      if (training.splits[row] == Split::train) ++counts[labels.classes[row]];
    }
    std::ranges::stable_sort(targets, std::greater(), [&](int32_t target) { return counts[target]; });
    if (targets.size() == 2) targets.pop_back();
  }
  targets.resize(std::min(targets.size(), kMaxTargets));
  return targets;
}

// Returns the posterior mean of each (key, fold) in a random-effects model, in standard deviations of the
// effect. Returns an empty vector unless the labels of one category are significantly correlated.
std::vector<double> estimate_effects(const CategoryRows& rows, const TrainingLabels& training,
                                     int32_t target) {
  const Labels& labels = training.labels;
  const auto for_each_example = [&](const auto& visit) {
    for (size_t row = 0; row < rows.codes.size(); ++row) {
      const size_t index = training.first_index + row;
      if (training.splits[index] != Split::train) continue;
      visit(row, labels.kind == LabelKind::classes ? static_cast<double>(labels.classes[index] == target)
                                                   : labels.values[index * labels.names.size() + target]);
    }
  };
  double example_count = 0;
  double mean = 0;
  for_each_example([&](size_t, double label) { mean += (label - mean) / ++example_count; });
  struct Sums {
    std::array<float, kFoldCount> counts{};
    std::array<float, kFoldCount> residuals{};
    double count = 0;
    double residual = 0;
  };
  std::vector<Sums> sums(rows.counts.size());
  double variance = 0;
  double pair_count = 0;
  double pair_product_sum = 0;
  for_each_example([&](size_t row, double label) {
    Sums& sum = sums[rows.codes[row]];
    const double residual = label - mean;
    variance += residual * residual / example_count;
    pair_count += sum.count++;
    pair_product_sum += residual * sum.residual;
    sum.residual += residual;
    ++sum.counts[rows.folds[row]];
    sum.residuals[rows.folds[row]] += static_cast<float>(residual);
  });
  const double effect_variance = pair_product_sum / pair_count;
  if (!(effect_variance > 3 * variance / std::sqrt(pair_count))) return {};
  const double prior_count = std::max(0.1, variance / effect_variance - 1);
  std::vector<double> effects;
  for (const int32_t key : rows.keys) {
    const Sums& sum = sums[key];
    for (int fold = 0; fold < kFoldCount; ++fold) {
      effects.push_back((sum.residual - sum.residuals[fold]) / (sum.count - sum.counts[fold] + prior_count) /
                        std::sqrt(effect_variance));
    }
  }
  return effects;
}

}  // namespace

uint8_t compute_fold(std::string_view id) { return compute_checksum(id) % kFoldCount; }

std::string fit_category_statistics(const CategoryRows& rows, const TrainingLabels* training) {
  std::vector<std::vector<double>> features(1);
  for (const int32_t key : rows.keys)
    features[0].insert(features[0].end(), kFoldCount, std::log(rows.counts[key]) / 4);
  if (training != nullptr && !do_neighbors_share_categories(rows, *training)) {
    for (const int32_t target : choose_targets(*training))
      features.push_back(estimate_effects(rows, *training, target));
    std::erase_if(features, [](const std::vector<double>& values) { return values.empty(); });
  }
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string statistics;
  for (size_t i = 0; i < rows.keys.size() * kFoldCount; ++i) {
    for (const std::vector<double>& values : features) {
      const int64_t step = std::clamp<int64_t>(std::llround(values[i] * kStepsPerUnit) + kZeroStep, 0, 255);
      statistics += {kDigits[step / 16], kDigits[step % 16]};
    }
  }
  return statistics;
}

std::vector<float> decode_category_statistics(std::string_view statistics) {
  std::vector<float> values(statistics.size() / 2);
  for (size_t i = 0; i < values.size(); ++i) {
    int step = kZeroStep;
    std::from_chars(&statistics[2 * i], &statistics[2 * i] + 2, step, 16);
    values[i] = static_cast<float>((step - kZeroStep) / kStepsPerUnit);
  }
  return values;
}

}  // namespace shardsage::ingest
