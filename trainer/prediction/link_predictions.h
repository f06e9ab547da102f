// The predictions of a model whose examples are edges: for given pairs, for the graph's edges, or the
// highest-scoring links of given sources.
#pragma once

#include <shardsage/trainer/prediction/prediction_context.h>

namespace shardsage {

// Fails if a link option does not apply to the model, which may be of any task.
void check_link_prediction_options(const PredictOptions& options, const ModelMetadata& metadata);

// The functions below are called only if TrainOptions::has_edge_examples().

// PredictOptions::at, or by default a time after all rows.
Time get_prediction_time(const PredictOptions& options, const Manifest& manifest);
// Adjusts the `share_options` of training for predicting on the graph of `manifest`.
void set_link_prediction_share_options(ShareOptions& share_options, const PredictOptions& options,
                                       const ModelMetadata& metadata, const Manifest& manifest);
// If false, predict() writes node embeddings instead of calling write_link_predictions().
bool requests_link_predictions(const PredictOptions& options, const ModelMetadata& metadata);
// Collective. See PairOutput for the formats.
void write_link_predictions(const PredictionContext& context);

}  // namespace shardsage
