#pragma once

#include <shardsage/sampler/share.h>

namespace shardsage {

// Collective. Moves the validation and test edges of `share` to Share::held_out, and recounts its
// out-degrees. `seed` splits the edges 85/5/10, unless the store has an edge split.
void hold_out_edges(const Group& group, Share& share, uint64_t seed, const EdgeSplitOptions& options);

// Collective. A copy of `share` in which the held-out validation edges pass messages too.
Share restore_validation_edges(const Group& group, const Share& share);

}  // namespace shardsage
