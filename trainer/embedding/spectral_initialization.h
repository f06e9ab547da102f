#pragma once

#include <shardsage/sampler/share.h>

namespace shardsage {

// Collective. Overwrites the random `embeddings` of the local nodes with approximate leading eigenvectors of
// the graph, computed by subspace iteration, which encode each node's position in the graph. With random
// initialization, an embedding would learn little more than its own node's label.
void initialize_spectral_embeddings(const Group& group, const Share& share, const at::Tensor& embeddings);

}  // namespace shardsage
