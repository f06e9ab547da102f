#pragma once

#include <shardsage/trainer/prediction/link_table.h>

namespace shardsage {

// Collective. For each source, writes the PredictOptions::top highest-scoring destinations, best first. They
// exclude those that it is linked to in any split, unless the model predicts events, which may recur.
void write_top_links(const PairModel& model);

}  // namespace shardsage
