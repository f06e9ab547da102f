// The parts of a relational database: foreign keys, times taken from other rows, and the table of targets.
#pragma once

#include <shardsage/ingest/assembly/node_set.h>

#include <deque>

namespace shardsage::ingest {

// Fails if there is no such type. `origin` names what refers to it.
NodeSet& find_node_set(std::deque<NodeSet>& node_sets, const std::string& name, std::string_view origin);

// For each node set, and each of its foreign keys: the index within the referenced type that each row refers
// to, or -1 if the key is empty or dangling. Reports their numbers.
using ResolvedKeys = std::vector<std::vector<std::vector<InputIndex>>>;
ResolvedKeys resolve_foreign_keys(std::deque<NodeSet>& node_sets, Dataset& dataset);

// Applies NodeSchema::time_from. A row of a table with times that has none itself would be visible to every
// seed, so its foreign keys are set to -1.
void propagate_times(std::deque<NodeSet>& node_sets, ResolvedKeys& keys, Dataset& dataset);

Targets read_targets(TargetSchema& entry, std::deque<NodeSet>& node_sets, const ReadContext& context);

}  // namespace shardsage::ingest
