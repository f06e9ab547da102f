#pragma once

#include <shardsage/sampler/batching/schedule.h>
#include <shardsage/sampler/link/excluded_edges.h>

#include <functional>
#include <optional>

namespace shardsage {

// The seeds of a local batch, before their neighbors are sampled.
struct SeedBatch {
  Examples examples;
  // Edges that are excluded from message passing in this step.
  std::optional<ExcludedEdges> excluded_edges;
};

// Collective. Turns the scheduled examples of a step into seeds and targets. `key` is the same on all ranks.
using BatchBuilder = std::function<SeedBatch(const Group& group, const Examples& examples, RandomKey key)>;

}  // namespace shardsage
