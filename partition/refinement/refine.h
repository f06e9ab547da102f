#pragma once

#include <shardsage/partition/assignment.h>

namespace shardsage {

// Reduces the edge cut and returns it. Part weights that are within bounds remain within bounds.
int64_t refine_partition(Assignment& assignment);

}  // namespace shardsage
