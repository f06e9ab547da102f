// Checks that the times of a schema's tables are complete and comparable, since either fault would show an
// example its future.
#pragma once

#include <shardsage/ingest/assembly/node_set.h>

#include <deque>

namespace shardsage::ingest {

// Call it when `dataset` has its times and targets, and the features are encoded. `targets` is null if there
// are none, and is the entry as the user wrote it.
void check_times_across_tables(std::deque<NodeSet>& node_sets, const Dataset& dataset,
                               const TargetSchema* targets);

}  // namespace shardsage::ingest
