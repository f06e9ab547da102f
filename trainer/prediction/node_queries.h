// The nodes, and the times, for which predict() writes labels or embeddings.
#pragma once

#include <shardsage/trainer/prediction/prediction_context.h>

namespace shardsage {

// The same on all ranks.
struct NodeQueries {
  // Ascending.
  std::vector<int32_t> node_types;
  // The node of each output row. Undefined if the rows are all nodes of `node_types`, in input order.
  at::Tensor input_indices;
  // The Time of each output row. Defined, like `input_indices`, if TrainOptions::is_temporal.
  at::Tensor times;
};

// Collective. `for_labels` restricts the nodes to the types that the model was trained to label.
NodeQueries resolve_node_queries(const PredictionContext& context, bool for_labels);

}  // namespace shardsage
