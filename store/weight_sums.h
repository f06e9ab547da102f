// The rule for merging the weights of duplicate edges.
#pragma once

#include <shardsage/base/error.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace shardsage {

// The weights that the input lists for one pair of nodes, in each direction. The weight of an undirected edge
// is their total. If every pair is_mirrored(), the input is a symmetric matrix that lists each edge twice,
// and the caller halves the totals.
class WeightSums {
 public:
  void add_weight(bool is_reverse, float weight) {
    sums_[int{is_reverse}] += weight;
    is_listed_[int{is_reverse}] = true;
  }

  // Whether both directions are listed with the same weight, up to rounding.
  bool is_mirrored() const {
    constexpr double kRelativeTolerance = 1e-5;
    return is_listed_[0] && is_listed_[1] &&
           std::abs(sums_[0] - sums_[1]) <=
               kRelativeTolerance * std::max(std::abs(sums_[0]), std::abs(sums_[1]));
  }

  float compute_total() const {
    const double total = sums_[0] + sums_[1];
    if (std::abs(total) > std::numeric_limits<float>::max())
      fail("the weights of a duplicate edge sum to {:g}, which overflows float32", total);
    return static_cast<float>(total);
  }

 private:
  std::array<double, 2> sums_{};
  std::array<bool, 2> is_listed_{};
};

}  // namespace shardsage
