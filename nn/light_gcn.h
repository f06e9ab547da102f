#pragma once

#include <shardsage/graph/rows.h>

namespace shardsage {

// Layer `index` of LightGCN (He et al., 2020), whose result is the mean of the embeddings after 0 to
// `layer_count` propagations. A layer sees only its predecessor's output, so all but the last return
// [embeddings | the sum of the embeddings so far].
//
// An edge u -> v has the factor 1 / sqrt(out-degree(u) in-degree(v)). On a sampled block the degrees are the
// parent graph's, and the sum is scaled by the in-degree over the number of sampled edges.
at::Tensor propagate_light_gcn(const Graph& graph, const at::Tensor& input, const at::Tensor& edge_weight,
                               int64_t index, int64_t layer_count);

}  // namespace shardsage
