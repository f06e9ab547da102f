#include <shardsage/base/random.h>

#include <numeric>

#include "support/expect.h"

namespace shardsage {

TEST(Permutation, IsABijection) {
  EXPECT_TRUE(rc::check([](uint64_t seed) {
    const int64_t size = *rc::gen::inRange(1, 3000);
    const Permutation permutation(RandomKey(seed), size);
    std::vector<int> counts(size);
    for (int64_t i = 0; i < size; ++i) ++counts.at(permutation(i));
    RC_ASSERT(std::ranges::count(counts, 1) == size);
  }));
}

TEST(Permutation, MapsAnIndexUniformlyAcrossSeeds) {
  std::vector<int> counts(5);
  for (int seed = 0; seed < 20000; ++seed) ++counts[Permutation(RandomKey(seed), 5)(2)];
  for (const int count : counts) EXPECT_NEAR(count, 4000, 200);
}

TEST(RandomKey, DependsOnDerivationOrder) {
  EXPECT_NE(RandomKey(0).derive(1).derive(2).bits(), RandomKey(0).derive(2).derive(1).bits());
}

}  // namespace shardsage
