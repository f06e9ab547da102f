// Helpers for the SIMD kernels. Highway includes this header once per target.
#if defined(SHARDSAGE_NN_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDSAGE_NN_CPU_LANES_INL_H
#undef SHARDSAGE_NN_CPU_LANES_INL_H
#else
#define SHARDSAGE_NN_CPU_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace shardsage::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;

inline constexpr int64_t kCacheLineBytes = 64;

HWY_INLINE void prefetch_row(const char* row, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += kCacheLineBytes) __builtin_prefetch(row + offset);
  __builtin_prefetch(row + bytes - 1);
}

// The `count` argument of a load or store is either AllLanes, known at compile time, or a number of lanes.
struct AllLanes {};

template <class T>
HWY_INLINE auto load(const T* source, AllLanes /*count*/) {
  return hn::LoadU(hn::Rebind<T, decltype(kFloats)>(), source);
}

template <class T>
HWY_INLINE auto load(const T* source, int64_t count) {
  return hn::LoadN(hn::Rebind<T, decltype(kFloats)>(), source, count);
}

template <class Count>
HWY_INLINE Floats load_floats(const float* source, Count count) {
  return load(source, count);
}

template <class Count>
HWY_INLINE Floats load_floats(const uint16_t* source, Count count) {
  return hn::PromoteTo(kFloats,
                       hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kFloats)>(), load(source, count)));
}

template <class V, class T>
HWY_INLINE void store(V value, T* destination, AllLanes /*count*/) {
  hn::StoreU(value, hn::DFromV<V>(), destination);
}

template <class V, class T>
HWY_INLINE void store(V value, T* destination, int64_t count) {
  // AVX2's masked store is slow on AMD processors, even with all lanes enabled.
  if (HWY_TARGET == HWY_AVX2 && count == kLanes) return store(value, destination, AllLanes());
  hn::StoreN(value, hn::DFromV<V>(), destination, count);
}

// Calls body(column, count) for each vector of a row.
template <class Body>
HWY_INLINE void for_each_vector(int64_t dimension, const Body& body) {
  int64_t column = 0;
  for (; column + kLanes <= dimension; column += kLanes) body(column, AllLanes());
  if (column < dimension) body(column, dimension - column);
}

// Calls body(std::integral_constant<int, n>()) for 1 <= n <= Max. A compile-time n lets the compiler keep n
// vectors in registers.
template <int Max, class Body>
HWY_INLINE void dispatch_constant(int64_t n, const Body& body) {
  if constexpr (Max > 1) {
    if (n < Max) return dispatch_constant<Max - 1>(n, body);
  }
  body(std::integral_constant<int, Max>());
}

// N consecutive vectors of one row, held in registers. The last vector uses only `tail_lane_count` lanes.
template <int N>
struct RegisterTile {
  int64_t tail_lane_count;
  Floats vectors[N];

  HWY_INLINE explicit RegisterTile(int64_t column_count) : tail_lane_count(column_count - (N - 1) * kLanes) {
#pragma GCC unroll 16
    for (int j = 0; j < N; ++j) vectors[j] = hn::Zero(kFloats);
  }

  template <class Body>
  HWY_INLINE void for_each(const Body& body) {
#pragma GCC unroll 16
    for (int j = 0; j < N - 1; ++j) body(vectors[j], j * kLanes, AllLanes());
    body(vectors[N - 1], (N - 1) * kLanes, tail_lane_count);
  }

  template <class T>
  HWY_INLINE void add(float scale, const T* row) {
    const Floats scales = hn::Set(kFloats, scale);
    for_each([&](Floats& sum, int64_t column, auto count)
                 HWY_ATTR { sum = hn::MulAdd(scales, load_floats(row + column, count), sum); });
  }

  HWY_INLINE void write(float* row) {
    for_each([&](Floats& sum, int64_t column, auto count) HWY_ATTR { store(sum, row + column, count); });
  }
};

}  // namespace shardsage::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
