#include <gtest/gtest.h>
#include <shardsage/base/index_types.h>

namespace shardsage {

TEST(TypedIndex, ConvertsToIntegersButNotBetweenSpaces) {
  static_assert(!std::is_constructible_v<NodeId, InputIndex>);
  static_assert(!std::is_constructible_v<InputIndex, Row>);
  static_assert(!std::is_assignable_v<Row&, NodeId>);
  static_assert(sizeof(NodeId) == sizeof(int32_t) && std::is_trivial_v<NodeId>);
  NodeId node = 41;
  EXPECT_EQ(int32_t{++node}, 42);
}

}  // namespace shardsage
