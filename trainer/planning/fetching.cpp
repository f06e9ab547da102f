#include <shardsage/trainer/planning/fetching.h>

namespace shardsage {

int64_t compute_cache_bytes(const TrainOptions& options, const Manifest& manifest, int rank_count,
                            bool across_hosts) {
  if (rank_count == 1) return 0;
  if (options.cache_mib) return *options.cache_mib * kMiB;
  return across_hosts ? std::clamp(count_feature_bytes(manifest) / rank_count / 2, 64 * kMiB, 4096 * kMiB)
                      : 0;
}

int64_t count_feature_bytes(const Manifest& manifest) { return manifest.sum_feature_bytes(); }

}  // namespace shardsage
