#pragma once

#include <shardsage/comm/group.h>

namespace shardsage {

// Collective. The int64 position of each of `keys` in the ascending order of the keys of all ranks. The keys
// are int64, non-negative and distinct.
at::Tensor find_sorted_positions(const Group& group, const at::Tensor& keys);

}  // namespace shardsage
