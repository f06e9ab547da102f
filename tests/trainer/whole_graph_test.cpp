#include <shardsage/trainer/whole_graph.h>

#include "support/shared_graph.h"
#include "support/tensors.h"

namespace shardsage {
namespace {

using test::is_close;

TEST(WholeGraph, IsInInputOrderWithDuplicateEdgesMerged) {
  for (const bool sparse : {false, true}) {
    const test::GraphSpec spec = test::make_random_graph(
        {.feature_dimension = 40, .directed = true, .weighted = true, .sparse = sparse});
    const test::SharedGraph store(spec);
    const WholeGraph whole = load_whole_graph({.data = store.path()}, {.rows = true});

    const at::Tensor weights = at::zeros({spec.node_count, spec.node_count});
    for (size_t i = 0; i < spec.edges.size(); ++i)
      weights[spec.edges[i].first][spec.edges[i].second] += spec.weights[i];
    const auto [src, dst] = whole.graph.edges();
    EXPECT_EQ(src.numel(), weights.count_nonzero().item<int64_t>());
    EXPECT_TRUE(
        is_close(at::zeros_like(weights).index_put_({src, dst}, whole.graph.edata()["weight"]), weights));

    const at::Tensor features = at::tensor(spec.features).view({spec.node_count, -1});
    EXPECT_EQ(whole.features.is_sparse(), sparse);
    EXPECT_TRUE(is_close(whole.features.tensor(), features / features.abs().sum(1, true).clamp_min(1e-30)));
    EXPECT_TRUE(whole.labels.equal(at::tensor(spec.classes).to(at::kLong)));
    EXPECT_EQ(whole.classes, 4);
    EXPECT_EQ(whole.valid.numel(), std::ranges::count(spec.splits, Split::valid));
    for (const int64_t node : test::to_vector(whole.valid)) EXPECT_EQ(spec.splits[node], Split::valid);
  }
}

}  // namespace
}  // namespace shardsage
