#include <shardsage/base/parallel.h>

#include "support/expect.h"

namespace shardsage {

TEST(Parallel, CoversEachItemOnce) {
  std::vector<int> visit_counts(1001);
  parallel_for(1001, 10, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++visit_counts[i];
  });
  EXPECT_THAT(visit_counts, testing::Each(1));
}

TEST(Parallel, RethrowsExceptionOfLowestFailedTask) {
  const auto run_failing_tasks = [] {
    parallel_tasks(1000, [](int64_t i) { require(i < 500, "task {}", i); });
  };
  EXPECT_THAT(run_failing_tasks, test::fails_with("task 500"));
}

}  // namespace shardsage
