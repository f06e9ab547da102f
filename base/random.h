// Counter-based random numbers. Each is a pure function of the seed and a sequence of counters, so it does
// not depend on the rank, thread, device or evaluation order.
#pragma once

#include <shardsage/base/host_device.h>

#include <cstdint>

namespace shardsage {

class RandomKey {
 public:
  constexpr RandomKey() = default;
  constexpr explicit RandomKey(uint64_t seed) : bits_(mix(seed + kGoldenGamma)) {}

  // An independent child key for each `counter`, as in key.derive(step).derive(hop).derive(input_index).
  SHARDSAGE_HOST_DEVICE constexpr RandomKey derive(uint64_t counter) const {
    RandomKey child;
    child.bits_ = mix(bits_ + (counter + 1) * kGoldenGamma);
    return child;
  }

  SHARDSAGE_HOST_DEVICE constexpr uint64_t bits() const { return bits_; }

  // Uniform in [0, bound).
  SHARDSAGE_HOST_DEVICE constexpr uint64_t uniform_int(uint64_t bound) const {
    return static_cast<uint64_t>((static_cast<__uint128_t>(bits_) * bound) >> 64);
  }

  // Uniform in (0, 1).
  constexpr double uniform_real() const { return (static_cast<double>(bits_ >> 12) + 0.5) * 0x1p-52; }

 private:
  static constexpr uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;

  // The finalizer of SplitMix64.
  SHARDSAGE_HOST_DEVICE static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t bits_ = 0;
};

// A pseudorandom permutation of [0, size) in constant memory: a Feistel network over the next power of four,
// reapplied until the result is below `size` (cycle walking).
class Permutation {
 public:
  constexpr Permutation(RandomKey key, int64_t size) : key_(key), size_(size) {
    while ((int64_t{1} << (2 * half_bits_)) < size) ++half_bits_;
  }

  constexpr int64_t operator()(int64_t index) const {
    const int64_t mask = (int64_t{1} << half_bits_) - 1;
    do {
      int64_t left = index >> half_bits_;
      int64_t right = index & mask;
      for (int round = 0; round < kRoundCount; ++round) {
        const int64_t mixed =
            left ^ (static_cast<int64_t>(key_.derive(right * kRoundCount + round).bits()) & mask);
        left = right;
        right = mixed;
      }
      index = (left << half_bits_) | right;
    } while (index >= size_);
    return index;
  }

 private:
  static constexpr int kRoundCount = 6;
  RandomKey key_;
  int64_t size_;
  int half_bits_ = 2;
};

}  // namespace shardsage
