// Decides whether the two endpoint columns of an edge table are one node type or two.
#pragma once

#include <shardsage/ingest/assembly/node_set.h>
#include <shardsage/ingest/tables/edge_table.h>

namespace shardsage::ingest {

// The name of the node type in a graph that has only one, unless the schema names it.
inline constexpr std::string_view kDefaultNodeType = "node";

// Fills in the types that `edges.entry` leaves empty, and the name of `nodes`, which is null or has no type
// yet.
void detect_endpoint_types(EdgeTable& edges, NodeSet* nodes, const ReadContext& context);

}  // namespace shardsage::ingest
