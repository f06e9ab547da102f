#include <shardsage/base/error.h>
#include <shardsage/base/fiber.h>

#include "support/expect.h"

namespace shardsage {
namespace {

TEST(Fiber, InterleavesWithItsCallerAndCanBeRestarted) {
  Fiber fiber;
  std::string trace;
  for (int iteration = 0; iteration < 2; ++iteration) {
    fiber.start([&] {
      trace += Fiber::is_inside_fiber() ? "a" : "?";
      Fiber::suspend();
      trace += "c";
    });
    trace += fiber.is_suspended() && !Fiber::is_inside_fiber() ? "b" : "?";
    fiber.resume();
    EXPECT_FALSE(fiber.is_suspended());
  }
  EXPECT_EQ(trace, "abcabc");
}

TEST(Fiber, RethrowsInItsCaller) {
  Fiber fiber;
  fiber.start([] {
    Fiber::suspend();
    fail("raised in the fiber");
  });
  EXPECT_THAT([&] { fiber.resume(); }, test::fails_with("raised in the fiber"));
}

TEST(Fiber, UnwindsASuspendedFunctionOnDestruction) {
  std::weak_ptr<int> observer;
  {
    Fiber fiber;
    fiber.start([&] {
      const auto local = std::make_shared<int>();
      observer = local;
      Fiber::suspend();
      ADD_FAILURE() << "the function continued after its cancellation";
    });
    EXPECT_FALSE(observer.expired());
  }
  EXPECT_TRUE(observer.expired());
}

}  // namespace
}  // namespace shardsage
