// Resolves the input of predict(), which must be read and encoded exactly as in training.
#pragma once

#include <shardsage/ingest/tables/node_list.h>
#include <shardsage/store/manifest.h>
#include <shardsage/trainer/predict.h>
#include <shardsage/trainer/run/model_metadata.h>

namespace shardsage {

// The options for reading the graph that `options` specify, or nullopt for the run's own store. Fails on an
// input option that would have no effect.
std::optional<InputOptions> resolve_prediction_input(const PredictOptions& options,
                                                     const ModelMetadata& metadata);

// The id columns of the file of PredictOptions::only or PredictOptions::pairs.
NodeListColumns select_list_columns(const PredictOptions& options, const ModelMetadata& metadata);

// Fails unless the model can run on the store. `input` is the result of resolve_prediction_input().
void check_store_compatibility(const Manifest& manifest, const ModelMetadata& metadata, const Path& store,
                               const std::optional<InputOptions>& input);

}  // namespace shardsage
