#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/io/npy.h>

namespace shardsage::ingest {

// Reads one row of labels per node, with options.label_kind and options.no_label. Fails if there is only one
// class. Adds only notes and applicable options to `dataset`.
Labels read_array_labels(const NpyArray& array, const InputOptions& options, Dataset& dataset);

}  // namespace shardsage::ingest
