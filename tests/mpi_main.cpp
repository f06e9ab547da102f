// Runs a GoogleTest suite on every rank. Only rank 0 prints. Once a check has failed on one rank, the ranks
// may no longer make the same calls, so the first failure aborts the job.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/job.h>

#include <cstdlib>

#include "support/world.h"

namespace shardsage::test {
namespace {

const Group* world_group = nullptr;

class AbortOnFailure : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override {
    test_name_ = fmt::format("{}.{}", test.test_suite_name(), test.name());
  }

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    abort_job(fmt::format("{} FAILED at {}:{}\n{}", test_name_, result.file_name() ? result.file_name() : "?",
                          result.line_number(), result.message()));
  }

  void OnTestEnd(const testing::TestInfo&) override { barrier_group_.barrier(); }

  Group barrier_group_ = get_world().duplicate();
  std::string test_name_;
};

void configure_multi_rank_tests() {
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  std::unique_ptr<testing::TestEventListener> printer(listeners.Release(listeners.default_result_printer()));
  listeners.Append(new AbortOnFailure);
  if (get_world().rank() == 0) listeners.Append(printer.release());
  // All ranks must generate the same cases, and one rank cannot shrink a case without the others.
  const char* user_parameters = std::getenv("RC_PARAMS");
  setenv("RC_PARAMS",
         fmt::format("seed=1 {} noshrink=1", user_parameters != nullptr ? user_parameters : "").c_str(), 1);
}

}  // namespace

const Group& get_world() { return *world_group; }

}  // namespace shardsage::test

int main(int argc, char** argv) {
  using namespace shardsage;
  testing::InitGoogleTest(&argc, argv);
  return run_job([](const Group& group) {
    test::world_group = &group;
    if (group.size() > 1) test::configure_multi_rank_tests();
    require(RUN_ALL_TESTS() == 0, "some tests failed");
  });
}
