#include <gtest/gtest.h>
#include <shardsage/comm/runtime/cores.h>

namespace shardsage {
namespace {

TEST(Cores, AreDividedAmongTheRanksThatMayUseThem) {
  const Cores lower_half = {0, 1, 2};
  const Cores upper_half = {3, 4, 5};
  const Cores all_cores = {0, 1, 2, 3, 4, 5};
  EXPECT_EQ(compute_thread_count(all_cores, {all_cores}), 6);
  EXPECT_EQ(compute_thread_count(all_cores, {all_cores, all_cores, all_cores}), 2);
  EXPECT_EQ(compute_thread_count(all_cores, std::vector(32, all_cores)), 1);
  EXPECT_EQ(compute_thread_count(lower_half, {lower_half, upper_half, upper_half}), 3);
  EXPECT_EQ(compute_thread_count(upper_half, {lower_half, upper_half, upper_half}), 1);
  EXPECT_EQ(compute_thread_count(all_cores, {all_cores, lower_half}), 4);
}

}  // namespace
}  // namespace shardsage
