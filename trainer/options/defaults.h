// The defaults that depend on the task and on the graph.
#pragma once

#include <shardsage/store/manifest.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

// Gives each option that the user has not set its default for the graph of `manifest`, and validates the
// result. Returns the defaults. See TrainOptions::explicit_options.
TrainOptions apply_defaults(TrainOptions& options, const Manifest& manifest);

// Copies from a resumed run's `saved` options each one that must match and that the user has not set, and
// marks it as explicit so that no default replaces it.
void inherit_saved_options(TrainOptions& options, const TrainOptions& saved);

}  // namespace shardsage
