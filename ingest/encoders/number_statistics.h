// Statistics of a stream of numbers, in bounded memory.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace shardsage::ingest {

class NumberStatistics {
 public:
  // `value` must be finite.
  void add(double value) {
    if (count_ == 0) origin_ = value;
    is_consecutive_ &= value == origin_ + static_cast<double>(count_);
    is_integral_ &= value == __builtin_trunc(value);
    sum_ += value - origin_;
    squared_sum_ += (value - origin_) * (value - origin_);
    min_ = value < min_ ? value : min_;
    max_ = value > max_ ? value : max_;
    if ((count_++ & (stride_ - 1)) == 0) add_to_sample(value);
  }

  int64_t count() const { return count_; }
  double min() const { return min_; }
  double max() const { return max_; }
  // Whether each value equals the previous one plus 1.
  bool is_consecutive() const { return is_consecutive_; }
  bool is_integral() const { return is_integral_; }
  double compute_mean() const;
  // Returns 1 for a constant.
  double compute_stddev() const;
  // Evenly spaced values of the stream, and its minimum and maximum, in ascending order.
  std::vector<double> make_sorted_sample() const;

 private:
  void add_to_sample(double value);

  int64_t count_ = 0;
  // The sums are relative to the first value, which avoids cancellation for values far from zero.
  double origin_ = 0;
  double sum_ = 0;
  double squared_sum_ = 0;
  double min_ = std::numeric_limits<double>::max();
  double max_ = std::numeric_limits<double>::lowest();
  bool is_consecutive_ = true;
  bool is_integral_ = true;
  std::vector<double> sample_;
  int64_t stride_ = 1;
};

// The transform (asinh((x - center) / scale) - mean) / stddev, or (x - mean) / stddev if `scale` is 0. asinh
// is linear near zero and logarithmic beyond.
struct NumberTransform {
  double mean = 0;
  double stddev = 1;
  double center = 0;
  double scale = 0;

  double apply(double value) const;
};

// Standardizes the values, after compressing them if they are heavy-tailed.
NumberTransform fit_number_transform(const NumberStatistics& statistics);

}  // namespace shardsage::ingest
