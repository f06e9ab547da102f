// Loads a run's learned node embeddings for prediction.
#pragma once

#include <shardsage/trainer/embedding/node_embeddings.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/run/run_directory.h>

namespace shardsage {

// Whether the model's embeddings may be applied to a graph other than its training graph, by node type and
// id.
bool can_match_embeddings_by_id(const ModelMetadata& metadata);

// Collective. If `share` is not of the training graph, its nodes are matched with those of the run's store by
// type and id, and new nodes get zeros. `names` are those of the nodes of `share`, on rank 0.
NodeEmbeddings load_saved_embeddings(const Group& group, const Share& share, const NodeNames& names,
                                     const ModelMetadata& metadata, const RunDirectory& directory);

}  // namespace shardsage
