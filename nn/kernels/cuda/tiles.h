// A warp processes up to 128 columns of one row, and each of its threads every 32nd of those columns. A
// warp's reads are therefore coalesced, and a thread resolves a row's address once for four elements.
#pragma once

#include <shardsage/tensor/cuda/launch.h>

namespace shardsage::gpu {

inline constexpr int kWarpSize = 32;
inline constexpr int kElementsPerThread = 4;

// One thread's elements of a row.
template <class T>
struct Elements {
  T values[kElementsPerThread] = {};

  SHARDSAGE_DEVICE T& operator[](int k) { return values[k]; }
  SHARDSAGE_DEVICE const T& operator[](int k) const { return values[k]; }
};

// The columns of `row` that one thread processes. Kernels issue all possible loads before any store: a store
// might alias a later load, which would then have to wait for it.
struct ThreadTile {
  int64_t row;
  int first_column;
  int dimension;

  SHARDSAGE_DEVICE int get_column(int k) const { return first_column + k * kWarpSize; }

  // Columns past the end of the row load as zero.
  template <class T, class As = T>
  SHARDSAGE_DEVICE Elements<As> load(const T* source) const {
    Elements<As> elements;
    for (int k = 0; k < kElementsPerThread; ++k) {
      if (get_column(k) < dimension) elements[k] = (source + first_column)[k * kWarpSize];
    }
    return elements;
  }

  // Stores value(k) in column get_column(k), for each k within the row.
  template <class T, class Value>
  SHARDSAGE_DEVICE void store(T* destination, const Value& value) const {
    for (int k = 0; k < kElementsPerThread; ++k) {
      if (get_column(k) < dimension) (destination + first_column)[k * kWarpSize] = value(k);
    }
  }
};

template <class Body>
struct TileKernel {
  int64_t warps_per_row;
  int dimension;
  Body body;

  SHARDSAGE_DEVICE void operator()(int64_t item) const {
    const int64_t warp = item / kWarpSize;
    const auto first_column =
        static_cast<int>(warp % warps_per_row * kWarpSize * kElementsPerThread + item % kWarpSize);
    if (first_column < dimension) body(ThreadTile{warp / warps_per_row, first_column, dimension});
  }
};

template <class Body>
void for_each_tile(c10::Device device, int64_t row_count, int64_t dimension, const Body& body) {
  const int64_t warps_per_row =
      (dimension + kWarpSize * kElementsPerThread - 1) / (kWarpSize * kElementsPerThread);
  for_each(device, row_count * warps_per_row * kWarpSize,
           TileKernel<Body>{warps_per_row, static_cast<int>(dimension), body});
}

}  // namespace shardsage::gpu
