#pragma once

#include <shardsage/base/option_name.h>
#include <shardsage/store/manifest.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

void require_between(OptionName name, std::optional<int64_t> value, int64_t min_value,
                     int64_t max_value = int64_t{1} << 40);

// Fails if a value is out of range or if options are incompatible.
void validate_train_options(const TrainOptions& options);

// Fails if the options, with their defaults applied, do not fit each other or the graph of `manifest`.
void validate_options_for_graph(const TrainOptions& options, const Manifest& manifest);

// Fails if an option that differs from its `defaults` cannot affect a new run on the graph of `manifest`.
// TrainOptions::stack is not checked for a custom model, which may interpret it differently.
void reject_ineffective_options(const TrainOptions& options, const TrainOptions& defaults,
                                const Manifest& manifest, bool has_custom_model);

}  // namespace shardsage
