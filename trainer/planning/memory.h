// Estimates a rank's memory use from a store's manifest alone.
#pragma once

#include <shardsage/store/manifest.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

// The bytes of the activations, their gradients and the fetched rows of one rank's local batch.
// TrainOptions::prefetch overrides `prefetch_by_default`.
double estimate_step_bytes(const TrainOptions& options, const Manifest& manifest, int rank_count,
                           bool prefetch_by_default);

// One component of the memory use of the largest rank.
struct MemoryEstimate {
  std::string purpose;
  int64_t mib = 0;
};
std::vector<MemoryEstimate> estimate_memory(const TrainOptions& options, const Manifest& manifest,
                                            int rank_count, bool across_hosts);

}  // namespace shardsage
