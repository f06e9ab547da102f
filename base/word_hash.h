// A keyed 32-bit hash of a counter. It uses only 32-bit arithmetic, so it vectorizes (word_hash-inl.h). For a
// fixed key it is a bijection: distinct counters never collide.
#pragma once

#include <shardsage/base/random.h>

namespace shardsage {

inline constexpr uint32_t kHashMultiplier1 = 0x9e3779b1;
inline constexpr uint32_t kHashMultiplier2 = 0x7feb352d;
inline constexpr uint32_t kHashMultiplier3 = 0x846ca68b;

SHARDSAGE_HOST_DEVICE constexpr uint32_t hash_counter(RandomKey key, uint32_t counter) {
  uint32_t word = counter * kHashMultiplier1 + static_cast<uint32_t>(key.bits());
  word = ((word ^ (word >> 16)) * kHashMultiplier2) ^ static_cast<uint32_t>(key.bits() >> 32);
  return (word ^ (word >> 15)) * kHashMultiplier3;
}

}  // namespace shardsage
