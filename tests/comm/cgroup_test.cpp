#include <gtest/gtest.h>
#include <shardsage/comm/runtime/cgroup.h>
#include <unistd.h>

#include <filesystem>

#include "support/scratch.h"

namespace shardsage {
namespace {

// Calls `read_limit` on a root directory that has only `files`.
template <class Reader>
auto read_from_files(Reader read_limit, std::initializer_list<std::pair<Path, std::string>> files) {
  const test::ScratchDirectory root;
  for (const auto& [path, text] : files) {
    create_directories((root / path).parent_path());
    write_text(root / path, text);
  }
  return read_limit(root.path());
}

TEST(Cgroup, CpuQuotaIsTheLowestOfTheNestedGroups) {
  EXPECT_EQ(read_from_files(read_cpu_quota, {{"proc/self/cgroup", "0::/job/step\n"},
                                             {"sys/fs/cgroup/cpu.max", "800000 100000\n"},
                                             {"sys/fs/cgroup/job/cpu.max", "250000 100000\n"},
                                             {"sys/fs/cgroup/job/step/cpu.max", "max 100000\n"}}),
            2.5);
  // In a container, the process's cgroup is mounted at the root, but /proc/self/cgroup gives its path on the
  // host.
  EXPECT_EQ(read_from_files(read_cpu_quota, {{"proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n"},
                                             {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n"},
                                             {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
            3.0);
  EXPECT_EQ(read_from_files(read_cpu_quota, {{"proc/self/cgroup", "1:cpu:/\n"},
                                             {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                                             {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
  EXPECT_EQ(read_from_files(read_cpu_quota, {}), std::nullopt);
}

TEST(Cgroup, MemoryLimitIsTheLowestOfTheNestedGroupsAndTheHost) {
  EXPECT_EQ(read_from_files(read_memory_limit, {{"proc/self/cgroup", "0::/job/step/task\n"},
                                                {"sys/fs/cgroup/job/memory.max", "4096\n"},
                                                {"sys/fs/cgroup/job/step/memory.max", "8192\n"},
                                                {"sys/fs/cgroup/job/step/task/memory.max", "max\n"}}),
            4096);
  EXPECT_EQ(read_from_files(read_memory_limit, {{"proc/self/cgroup", "4:memory:/docker/abc\n0::/\n"},
                                                {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}}),
            8192);
  EXPECT_EQ(read_from_files(read_memory_limit,
                            {{"proc/self/cgroup", "4:memory:/\n"},
                             {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}}),
            sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

}  // namespace
}  // namespace shardsage
