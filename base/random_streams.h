// Stream ids for RandomKey::derive(). The values within one enumeration must be distinct. Changing a value
// changes the results, including those of runs resumed from existing checkpoints.
#pragma once

#include <cstdint>

namespace shardsage::streams {

// Derived from the key of the training seed.
enum SeedStream : uint32_t {
  kShuffle = 0,
  kStep = 1,
  kCacheSimulation = 2,
  kNegativeSamples = 3,
  kEvaluation = 0x6576616c,
  kScorerWeights = 0x73636f72,
  kEmbeddingWeights = 0x76656374,
};

// Derived from the key of a step.
enum StepStream : uint32_t { kNeighborSampling = 0, kDropout = 1 };

// Derived from the key of a validation or test edge.
enum HeldOutEdgeStream : uint32_t { kDirection = 0, kNonEdge = 1, kRankingCandidates = 2 };

// Derived from the key of the synthetic graph's seed.
enum GeneratorStream : uint32_t { kEdges = 0, kHubs = 1, kCentroids = 2, kNoise = 3, kLabels = 4 };

}  // namespace shardsage::streams
