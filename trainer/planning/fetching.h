// The prefetch depth and the size of the remote feature cache: the options' values, or their defaults.
#pragma once

#include <shardsage/store/manifest.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

constexpr int64_t kMiB = 1 << 20;

inline int get_prefetch_depth(const TrainOptions& options, bool prefetch_by_default) {
  return options.prefetch.value_or(prefetch_by_default ? 2 : 0);
}

// The size of each rank's cache of remote feature rows. The default is 0 on one host, where fetching a row
// costs no more than a cache lookup.
int64_t compute_cache_bytes(const TrainOptions& options, const Manifest& manifest, int rank_count,
                            bool across_hosts);

int64_t count_feature_bytes(const Manifest& manifest);

}  // namespace shardsage
