// Samples a node's neighbors without replacement. The sampled indices are positions in its adjacency row, in
// ascending order, so that the neighbors stay sorted by input index.
#pragma once

#include <shardsage/base/index_types.h>
#include <shardsage/base/word_hash.h>

#include <cmath>
#include <span>

namespace shardsage {

// Floyd's algorithm: every subset is equally likely, at a cost that does not depend on the degree.
SHARDSAGE_HOST_DEVICE inline void sample_uniform(RandomKey key, int32_t degree, int32_t* sampled_indices,
                                                 int32_t fanout) {
  for (int32_t sampled_count = 0; sampled_count < fanout; ++sampled_count) {
    const int32_t max_index = degree - fanout + sampled_count;
    auto index = static_cast<int32_t>(key.derive(sampled_count).uniform_int(max_index + 1));
    bool repeated = false;
    for (int32_t i = 0; i < sampled_count; ++i) repeated |= sampled_indices[i] == index;
    index = repeated ? max_index : index;
    // A branchless sorted insertion, because the comparisons would be mispredicted.
    for (int32_t i = 0; i < sampled_count; ++i) {
      const int32_t current = sampled_indices[i];
      sampled_indices[i] = current < index ? current : index;
      index = current < index ? index : current;
    }
    sampled_indices[sampled_count] = index;
  }
}

// Assigns each neighbor a random key; the neighbors with the smallest keys are sampled. Ties go to the lower
// position.
struct RandomKeys {
  RandomKey key;
  int32_t degree = 0;
  // If set, a neighbor's key depends on its input index instead of its position. With the same `key` for all
  // destinations, this is LABOR (Balın and Çatalyürek, 2023): destinations tend to sample the same neighbors.
  const InputIndex* input_indices = nullptr;
  // If set, the sample is distributed as if neighbors were sampled sequentially with probability proportional
  // to these weights (Efraimidis and Spirakis, 2006).
  const float* weights = nullptr;

  SHARDSAGE_HOST_DEVICE double compute_uniform_key(int32_t i) const {
    return (hash_counter(key, input_indices != nullptr ? int32_t{input_indices[i]} : i) + 0.5) * 0x1p-32;
  }
  SHARDSAGE_HOST_DEVICE double apply_weight(int32_t i, double uniform_key) const {
    return -log1p(-uniform_key) / weights[i];
  }
  SHARDSAGE_HOST_DEVICE double compute_key(int32_t i) const {
    return weights != nullptr ? apply_weight(i, compute_uniform_key(i)) : compute_uniform_key(i);
  }
};

// Three implementations that select the smallest keys. sample_with_heap needs no memory besides its output.
// sample_smallest_keys is faster, because it ranks only the keys below a threshold. sample_labor is its SIMD
// version, and requires input_indices and no weights.
SHARDSAGE_HOST_DEVICE inline void sample_with_heap(const RandomKeys& random_keys, int32_t* sampled_indices,
                                                   int32_t fanout);
void sample_smallest_keys(const RandomKeys& random_keys, std::span<int32_t> sampled_indices);
void sample_labor(const RandomKeys& random_keys, std::span<int32_t> sampled_indices);

// sample_uniform and sample_labor take O(fanout^2) time, which is too slow above this fanout.
inline constexpr int32_t kLargeFanout = 128;

// Writes min(degree, fanout) sampled indices. With `on_gpu`, it calls only device code; the result is the
// same.
template <bool on_gpu>
SHARDSAGE_HOST_DEVICE void sample_indices(const RandomKeys& random_keys, int32_t* sampled_indices,
                                          int32_t fanout) {
  const bool use_fast_path = random_keys.weights == nullptr && fanout <= kLargeFanout;
  if (random_keys.degree <= fanout) {
    for (int32_t i = 0; i < random_keys.degree; ++i) sampled_indices[i] = i;
  } else if (use_fast_path && random_keys.input_indices == nullptr) {
    sample_uniform(random_keys.key, random_keys.degree, sampled_indices, fanout);
  } else if constexpr (on_gpu) {
    sample_with_heap(random_keys, sampled_indices, fanout);
  } else {
    (use_fast_path ? sample_labor : sample_smallest_keys)(random_keys,
                                                          {sampled_indices, sampled_indices + fanout});
  }
}

// Inserts `item` at position `root` of a max-heap ordered by `key`, and moves it down to restore the heap.
template <class Key>
SHARDSAGE_HOST_DEVICE void sift_down(int32_t* heap, int32_t size, int32_t root, int32_t item,
                                     const Key& key) {
  const auto less = [&](int32_t a, int32_t b) { return key(a) != key(b) ? key(a) < key(b) : a < b; };
  while (root < size / 2) {
    int32_t child = 2 * root + 1;
    if (child + 1 < size && less(heap[child], heap[child + 1])) ++child;
    if (!less(item, heap[child])) break;
    heap[root] = heap[child];
    root = child;
  }
  heap[root] = item;
}

// `sampled_indices` is first a max-heap of the smallest keys so far, and is then heapsorted by position.
SHARDSAGE_HOST_DEVICE inline void sample_with_heap(const RandomKeys& random_keys, int32_t* sampled_indices,
                                                   int32_t fanout) {
  const auto compute_key = [&](int32_t i) { return random_keys.compute_key(i); };
  const auto get_position = [](int32_t i) { return i; };
  for (int32_t i = fanout - 1; i >= 0; --i) sift_down(sampled_indices, fanout, i, i, compute_key);
  double max_key = compute_key(sampled_indices[0]);
  for (int32_t i = fanout; i < random_keys.degree; ++i) {
    if (compute_key(i) >= max_key) continue;
    sift_down(sampled_indices, fanout, 0, i, compute_key);
    max_key = compute_key(sampled_indices[0]);
  }
  for (int32_t i = fanout - 1; i >= 0; --i)
    sift_down(sampled_indices, fanout, i, sampled_indices[i], get_position);
  for (int32_t size = fanout - 1; size > 0; --size) {
    const int32_t last = sampled_indices[size];
    sampled_indices[size] = sampled_indices[0];
    sift_down(sampled_indices, size, 0, last, get_position);
  }
}

}  // namespace shardsage
