// Include this before Highway. It disables targets that add build time but no float32 performance, and SVE
// and RVV, whose sizeless vector types cannot be stored in the kernels' arrays.
#pragma once

#define HWY_DISABLED_TARGETS                                                                         \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON_BF16 | \
   HWY_ALL_SVE | HWY_RVV)
