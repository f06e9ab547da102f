// The notes that summarize a Dataset for the user.
#pragma once

#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

// Adds the sizes of the graph, its features and its labels, and moves the notes on splits after them.
void add_summary_notes(Dataset& dataset);

}  // namespace shardsage::ingest
