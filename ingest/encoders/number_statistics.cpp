#include <shardsage/ingest/encoders/number_statistics.h>

#include <algorithm>
#include <cmath>

namespace shardsage::ingest {
namespace {

struct Moments {
  double mean = 0;
  double stddev = 0;
  double kurtosis = 0;
};

Moments compute_moments(std::vector<double> values, const NumberTransform& transform) {
  const auto count = static_cast<double>(values.size());
  Moments moments;
  for (double& value : values) moments.mean += (value = transform.apply(value)) / count;
  double variance = 0;
  for (const double value : values) {
    const double squared = (value - moments.mean) * (value - moments.mean);
    variance += squared / count;
    moments.kurtosis += squared * squared / count;
  }
  moments.stddev = std::sqrt(variance);
  moments.kurtosis /= variance * variance;
  return moments;
}

// The tenth percentile of the nonzero distances from `center`.
double choose_scale(const std::vector<double>& sample, double center) {
  std::vector<double> distances;
  for (const double value : sample) {
    if (value != center) distances.push_back(std::abs(value - center));
  }
  const auto percentile = distances.begin() + std::ssize(distances) / 10;
  std::ranges::nth_element(distances, percentile);
  return *percentile;
}

}  // namespace

double NumberStatistics::compute_mean() const {
  return count_ == 0 ? 0 : origin_ + sum_ / static_cast<double>(count_);
}

double NumberStatistics::compute_stddev() const {
  const auto count = static_cast<double>(count_);
  const double variance = squared_sum_ / count - (sum_ / count) * (sum_ / count);
  return variance > 0 ? std::sqrt(variance) : 1;
}

void NumberStatistics::add_to_sample(double value) {
  constexpr size_t kMaxSampleSize = 4096;
  sample_.push_back(value);
  if (sample_.size() < kMaxSampleSize) return;
  for (size_t i = 0; i < kMaxSampleSize / 2; ++i) sample_[i] = sample_[2 * i];
  sample_.resize(kMaxSampleSize / 2);
  stride_ *= 2;
}

std::vector<double> NumberStatistics::make_sorted_sample() const {
  std::vector<double> sample = sample_;
  if (stride_ > 1) sample.insert(sample.end(), {min_, max_});
  std::ranges::sort(sample);
  return sample;
}

double NumberTransform::apply(double value) const {
  return ((scale == 0 ? value : std::asinh((value - center) / scale)) - mean) / stddev;
}

NumberTransform fit_number_transform(const NumberStatistics& statistics) {
  // A normal distribution has a kurtosis of 3, and an exponential one of 9.
  constexpr double kMinHeavyTailKurtosis = 8;
  NumberTransform best{.mean = statistics.compute_mean(), .stddev = statistics.compute_stddev()};
  const std::vector<double> sample = statistics.make_sorted_sample();
  double max_kurtosis = sample.empty() ? 0 : compute_moments(sample, best).kurtosis;
  if (!(max_kurtosis > kMinHeavyTailKurtosis)) return best;
  // A rare flag has a high kurtosis too, which no transform reduces.
  max_kurtosis *= 0.9;
  // The tail is on the right, on both sides, or on the left.
  for (const double center : {sample.front(), sample[sample.size() / 2], sample.back()}) {
    const NumberTransform compression{.center = center, .scale = choose_scale(sample, center)};
    const Moments moments = compute_moments(sample, compression);
    if (!(moments.kurtosis < max_kurtosis)) continue;
    best = {moments.mean, moments.stddev, center, compression.scale};
    max_kurtosis = moments.kurtosis;
    if (max_kurtosis < kMinHeavyTailKurtosis) break;
  }
  return best;
}

}  // namespace shardsage::ingest
