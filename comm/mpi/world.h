// Internal to comm/: the group of all ranks. MPI must be initialized.
#pragma once

#include <shardsage/comm/group.h>

namespace shardsage {

Group get_world_group();

}  // namespace shardsage
