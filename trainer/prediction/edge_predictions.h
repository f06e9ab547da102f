// Predictions for given node pairs or for the graph's own edges. Both functions are collective.
#pragma once

#include <shardsage/trainer/prediction/link_table.h>

namespace shardsage {

// A row for each pair of PredictOptions::pairs. A pair with an unknown id gets no prediction.
void write_listed_pairs(const PairModel& model);

// A row for each edge of the target type, in the order of the input, computed as in evaluation.
void write_edge_labels(const PairModel& model);

}  // namespace shardsage
