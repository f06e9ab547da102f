#pragma once

#include <shardsage/comm/group.h>

namespace shardsage {

// Collective. Rank 0 prints the versions, each rank's cores, memory and GPUs, and the measured speed of the
// links.
void run_diagnostics(const Group& group);

}  // namespace shardsage
