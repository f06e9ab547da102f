// LABOR needs a key for every neighbor. This kernel hashes the neighbors with SIMD, keeps the few keys below
// a threshold, and ranks those by counting, which has no branch to mispredict.
#include <shardsage/base/simd_targets.h>
#include <shardsage/sampler/neighbor/sample_indices.h>

#include <algorithm>
#include <cmath>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardsage/sampler/neighbor/sample_labor.cpp"
#include <hwy/foreach_target.h>
// Must be included after foreach_target.h.
#include <shardsage/base/word_hash-inl.h>

HWY_BEFORE_NAMESPACE();
namespace shardsage::simd::HWY_NAMESPACE {

void SampleLabor(const RandomKeys& random_keys, std::span<int32_t> sampled_indices) {
  const size_t lanes = hn::Lanes(kUint32Tag);
  const size_t degree = random_keys.degree;
  const size_t fanout = sampled_indices.size();
  thread_local std::vector<uint32_t> buffer;
  if (buffer.size() < 2 * (degree + lanes)) buffer.resize(2 * (degree + lanes));
  uint32_t* keys = buffer.data();
  uint32_t* positions = keys + degree + lanes;

  size_t count = 0;
  for (double fraction = (fanout + 2 * std::sqrt(fanout) + 1) / degree; count < fanout; fraction *= 4) {
    const Uint32Vector threshold =
        hn::Set(kUint32Tag, static_cast<uint32_t>(std::min(1.0, fraction) * UINT32_MAX));
    count = 0;
    for (size_t i = 0; i < degree; i += lanes) {
      const Uint32Vector hashes = hash_counters(
          random_keys.key,
          hn::LoadN(kUint32Tag, reinterpret_cast<const uint32_t*>(random_keys.input_indices) + i,
                    degree - i));
      const auto keep_mask =
          hn::And(hn::Le(hashes, threshold), hn::FirstN(kUint32Tag, std::min(lanes, degree - i)));
      hn::StoreU(hn::Compress(hn::Iota(kUint32Tag, i), keep_mask), kUint32Tag, positions + count);
      hn::StoreU(hn::Compress(hashes, keep_mask), kUint32Tag, keys + count);
      count += hn::CountTrue(kUint32Tag, keep_mask);
    }
  }
  hn::StoreU(hn::Set(kUint32Tag, UINT32_MAX), kUint32Tag, keys + count);
  for (size_t i = 0, sampled_count = 0; sampled_count < fanout; ++i) {
    size_t smaller_count = 0;
    for (size_t j = 0; j < count; j += lanes)
      smaller_count +=
          hn::CountTrue(kUint32Tag, hn::Lt(hn::LoadU(kUint32Tag, keys + j), hn::Set(kUint32Tag, keys[i])));
    sampled_indices[sampled_count] = positions[i];
    sampled_count += smaller_count < fanout ? 1 : 0;
  }
}

}  // namespace shardsage::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardsage {
namespace simd {
HWY_EXPORT(SampleLabor);
void dispatch_sample_labor(const RandomKeys& random_keys, std::span<int32_t> sampled_indices) {
  HWY_DYNAMIC_DISPATCH(SampleLabor)(random_keys, sampled_indices);
}
}  // namespace simd

void sample_labor(const RandomKeys& random_keys, std::span<int32_t> sampled_indices) {
  simd::dispatch_sample_labor(random_keys, sampled_indices);
}

}  // namespace shardsage
#endif
