#pragma once

#include <shardsage/store/adjacency.h>

namespace shardsage {

// The split of each directed edge of `graph`, given the split of each input edge in `edges`. An edge that is
// listed in several splits gets the last of train, valid, test. The reverse of a held-out edge is never a
// training edge.
BigArray<Split> assign_edge_splits(const Adjacency& graph, const EdgeList& edges,
                                   std::span<const Split> splits);

}  // namespace shardsage
