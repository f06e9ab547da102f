// The chronological split of a graph with times.
#pragma once

#include <shardsage/ingest/labels/splits.h>

namespace shardsage::ingest {

// Sets Dataset::valid_from, and splits the labeled examples and the edges by time, unless they have a split.
// The periods are those of `options`, else those of the examples' given split, else 70/15/15 of the examples.
// The examples are the targets or the labeled nodes if these have times, and otherwise the edges.
TimeSplit split_by_time(Dataset& dataset, const InputOptions& options);

}  // namespace shardsage::ingest
