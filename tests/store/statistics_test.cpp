#include <shardsage/store/statistics.h>

#include <cmath>

#include "support/expect.h"
#include "support/graphs.h"

namespace shardsage {

TEST(Statistics, ComponentsIgnoreEdgeDirection) {
  const Statistics statistics = compute_statistics(
      test::to_dataset({.node_count = 5, .edges = {{0, 1}, {2, 1}, {3, 3}}, .directed = true}));
  EXPECT_EQ(statistics.component_count, 3);
  EXPECT_EQ(statistics.largest_component_size, 3);
  EXPECT_EQ(statistics.isolated_node_count, 2);
  EXPECT_EQ(statistics.degrees.max, 2);
  EXPECT_EQ(statistics.homophily, std::nullopt);
}

TEST(Statistics, MultiLabelHomophilyCountsAnyCommonLabel) {
  Dataset dataset = test::to_dataset({.node_count = 4, .edges = {{0, 1}, {1, 2}, {2, 3}}});
  dataset.labels = {.kind = LabelKind::multilabel,
                    .names = {"a", "b", "c"},
                    .values = {1, 1, 0, 0, 1, 0, 1, 0, 1, NAN, NAN, NAN}};
  const Statistics statistics = compute_statistics(dataset);
  EXPECT_EQ(statistics.labeled_node_count, 3);
  EXPECT_THAT(statistics.label_counts, testing::ElementsAre(2, 2, 1));
  EXPECT_EQ(statistics.homophily, 0.5);
}

}  // namespace shardsage
