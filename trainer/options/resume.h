// The options that must match between a resumed run and the run that it continues.
#pragma once

#include <shardsage/trainer/options.h>

namespace shardsage {

// A hash of the store's fingerprint and of the options that cannot change on resume. It identifies the files
// of one run, and is the same for a rerun.
std::string compute_run_id(const TrainOptions& options, const std::string& fingerprint);

// Fails, naming the option, unless a run that began with the `saved` options may continue with the
// `requested` ones.
void check_resumable(const TrainOptions& saved, const TrainOptions& requested);

}  // namespace shardsage
