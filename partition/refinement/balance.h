#pragma once

#include <shardsage/partition/assignment.h>

namespace shardsage {

// Moves vertices until every part is within its weight bounds, increasing the edge cut as little as possible.
// If that is infeasible, the constraints are prioritized: nodes, then edges, then training nodes. If every
// vertex is a single node, the node constraint is always satisfied.
void balance_partition(Assignment& assignment);

}  // namespace shardsage
