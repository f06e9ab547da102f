// The SIMD version of hash_counter(). Highway includes this file once for each target.
#if defined(SHARDSAGE_BASE_WORD_HASH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDSAGE_BASE_WORD_HASH_INL_H
#undef SHARDSAGE_BASE_WORD_HASH_INL_H
#else
#define SHARDSAGE_BASE_WORD_HASH_INL_H
#endif

#include <hwy/highway.h>
#include <shardsage/base/word_hash.h>

HWY_BEFORE_NAMESPACE();
namespace shardsage::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<uint32_t> kUint32Tag;
using Uint32Vector = hn::Vec<decltype(kUint32Tag)>;

HWY_INLINE Uint32Vector hash_counters(RandomKey key, Uint32Vector counters) {
  const Uint32Vector low = hn::Set(kUint32Tag, static_cast<uint32_t>(key.bits()));
  const Uint32Vector high = hn::Set(kUint32Tag, static_cast<uint32_t>(key.bits() >> 32));
  Uint32Vector words = hn::MulAdd(counters, hn::Set(kUint32Tag, kHashMultiplier1), low);
  words = hn::Xor(hn::Mul(hn::Xor(words, hn::ShiftRight<16>(words)), hn::Set(kUint32Tag, kHashMultiplier2)),
                  high);
  return hn::Mul(hn::Xor(words, hn::ShiftRight<15>(words)), hn::Set(kUint32Tag, kHashMultiplier3));
}

}  // namespace shardsage::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
