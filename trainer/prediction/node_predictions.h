// Writes a model's node-level outputs as a .npy array or a table.
#pragma once

#include <shardsage/trainer/prediction/label_columns.h>
#include <shardsage/trainer/prediction/prediction_context.h>

namespace shardsage {

// Collective. A .npy output contains logits, embeddings, or regression values in the labels' units. A table
// contains each node's id, its type and time if the graph has those, and then the columns of label_columns.h
// or the embedding.
void write_node_predictions(const PredictionContext& context);

}  // namespace shardsage
