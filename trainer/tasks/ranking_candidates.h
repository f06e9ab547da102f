// The destinations that are ranked for a source. Each rank scores those that it owns.
#pragma once

#include <shardsage/sampler/link/target_relation.h>
#include <shardsage/sampler/share.h>

namespace shardsage {

// The local rows of `node_type`, ascending.
at::Tensor find_type_rows(const Share& share, int32_t node_type);

// For each of the unique source `ids`, the ascending positions in `candidate_rows` of the nodes that are not
// ranked for it: itself, and those that it is linked to in `share` or by a held-out edge up to `last_split`.
// Without `last_split`, only the source itself is excluded.
Csr find_excluded_candidates(const Share& share, const TargetRelation& target, const at::Tensor& ids,
                             const at::Tensor& candidate_rows, std::optional<Split> last_split);

}  // namespace shardsage
