// The lock-free linear-probing table behind IdHashMap, shared by host and GPU code. Each slot packs an id in
// its high 32 bits and a position in its low 32 bits.
#pragma once

#include <shardsage/base/host_device.h>
#include <shardsage/base/index_types.h>
#include <shardsage/base/random.h>

#include <atomic>

namespace shardsage {

struct IdHashTable {
  static constexpr int64_t kEmpty = INT64_MAX;

  int64_t* slots = nullptr;
  // The base-2 logarithm of the slot count.
  int log2_capacity = 0;

  // Thread-safe. If `id` is inserted more than once, the lowest position is kept. Returns the slot of `id`.
  SHARDSAGE_HOST_DEVICE uint32_t insert(int32_t id, int32_t position) const {
    return insert_if_distinct(id, position, [](int32_t /*other_position*/) { return true; });
  }

  // Like insert(), for the pair (ids[position], times[position]). The slot holds a hash of the pair instead
  // of an id, so find() does not apply.
  SHARDSAGE_HOST_DEVICE uint32_t insert_pair(const int32_t* ids, const int64_t* times,
                                             int32_t position) const {
    const int32_t id = ids[position];
    const int64_t time = times[position];
    return insert_if_distinct(hash_pair(id, time), position, [=](int32_t other_position) {
      return ids[other_position] == id && times[other_position] == time;
    });
  }

  // A non-negative hash, which is different for different non-negative ids at the same time.
  SHARDSAGE_HOST_DEVICE static int32_t hash_pair(int32_t id, int64_t time) {
    return id ^ static_cast<int32_t>(RandomKey().derive(time).bits() >> 33);
  }

  SHARDSAGE_HOST_DEVICE int32_t get_position(uint32_t slot) const {
    return static_cast<int32_t>(slots[slot]);
  }

  // Returns the position of `id`, or -1 if it is absent.
  SHARDSAGE_HOST_DEVICE int32_t find(int32_t id) const {
    for (uint64_t slot = get_first_slot(id); slots[slot] != kEmpty; slot = get_next_slot(slot)) {
      if ((slots[slot] >> 32) == id) return get_position(slot);
    }
    return -1;
  }

 private:
  // Entries are duplicates if they have the same `tag` and is_equal(the other entry's position) is true.
  template <class IsEqual>
  SHARDSAGE_HOST_DEVICE uint32_t insert_if_distinct(int32_t tag, int32_t position,
                                                    const IsEqual& is_equal) const {
    const int64_t entry = (int64_t{tag} << 32) | position;
    for (uint64_t slot = get_first_slot(tag);; slot = get_next_slot(slot)) {
      int64_t observed = load_slot(slot);
      while (observed == kEmpty || ((observed >> 32) == tag && is_equal(static_cast<int32_t>(observed)))) {
        if (observed < entry || compare_exchange(slot, observed, entry)) return slot;
      }
    }
  }

  SHARDSAGE_HOST_DEVICE uint64_t get_first_slot(int32_t id) const {
    return (id * uint64_t{0x9e3779b97f4a7c15}) >> (64 - log2_capacity);
  }
  SHARDSAGE_HOST_DEVICE uint64_t get_next_slot(uint64_t slot) const {
    return (slot + 1) & ((uint64_t{1} << log2_capacity) - 1);
  }

  SHARDSAGE_HOST_DEVICE int64_t load_slot(uint64_t slot) const {
#ifdef __CUDA_ARCH__
    return static_cast<volatile int64_t*>(slots)[slot];
#else
    return std::atomic_ref(slots[slot]).load(std::memory_order_relaxed);
#endif
  }

  // On failure, `observed` is updated to the slot's current value.
  SHARDSAGE_HOST_DEVICE bool compare_exchange(uint64_t slot, int64_t& observed, int64_t entry) const {
#ifdef __CUDA_ARCH__
    const int64_t expected = observed;
    observed = atomicCAS(reinterpret_cast<unsigned long long*>(slots + slot), expected, entry);
    return observed == expected;
#else
    return std::atomic_ref(slots[slot]).compare_exchange_weak(observed, entry, std::memory_order_relaxed);
#endif
  }
};

}  // namespace shardsage
