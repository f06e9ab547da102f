#include <shardsage/sampler/neighbor/sample_indices.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace shardsage {

void sample_smallest_keys(const RandomKeys& random_keys, std::span<int32_t> sampled_indices) {
  const int32_t degree = random_keys.degree;
  const float* weights = random_keys.weights;
  const int64_t fanout = std::ssize(sampled_indices);
  thread_local std::vector<std::pair<double, int32_t>> candidates;
  if (std::ssize(candidates) < degree) candidates.resize(degree);

  // Only keys below a threshold are ranked. The threshold nearly always admits at least `fanout` keys, and is
  // raised otherwise.
  const double total_weight = weights != nullptr ? std::reduce(weights, weights + degree, 0.0) : degree;
  int64_t count = 0;
  for (double threshold = (fanout + 2 * std::sqrt(fanout) + 1) / total_weight; count < fanout;
       threshold *= 4) {
    count = 0;
    auto* out = candidates.data();
    for (int32_t i = 0; i < degree; ++i) {
      const double key = random_keys.compute_uniform_key(i);
      out[count] = {key, i};
      count += key < (weights != nullptr ? threshold * weights[i] : threshold) ? 1 : 0;
    }
    if (weights == nullptr) continue;
    // The weighted key, -log(1 - u) / w, is at least u / w, so the filter above keeps every weighted key
    // below the threshold.
    for (auto& [key, i] : std::span(out, count)) key = random_keys.apply_weight(i, key);
    count = std::partition(out, out + count,
                           [threshold](const auto& candidate) { return candidate.first < threshold; }) -
            out;
  }
  std::nth_element(candidates.begin(), candidates.begin() + fanout - 1, candidates.begin() + count);
  for (int64_t i = 0; i < fanout; ++i) sampled_indices[i] = candidates[i].second;
  std::ranges::sort(sampled_indices);
}

}  // namespace shardsage
