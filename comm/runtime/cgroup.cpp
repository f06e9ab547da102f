#include <fmt/format.h>
#include <shardsage/comm/runtime/cgroup.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <vector>

namespace shardsage {
namespace {

// The directories of this process's control groups for `controller`, and of all their ancestors. A container
// sees its own group at the root, so the other directories may not exist.
std::vector<Path> list_cgroup_directories(const Path& root, std::string_view controller) {
  std::vector<Path> directories;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find(fmt::format(",{},", controller)) == std::string::npos)
      continue;
    Path directory = root / "sys/fs/cgroup" / controllers;
    for (const Path& level : Path(group)) directories.push_back(directory /= level.relative_path());
  }
  return directories;
}

}  // namespace

std::optional<double> read_cpu_quota(const Path& root) {
  std::optional<double> min_cores;
  for (const Path& directory : list_cgroup_directories(root, "cpu")) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(directory / "cpu.max") >> quota >> period)) {
      std::ifstream(directory / "cpu.cfs_quota_us") >> quota;
      std::ifstream(directory / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) min_cores = std::min(quota / period, min_cores.value_or(quota / period));
  }
  return min_cores;
}

int64_t read_memory_limit(const Path& root) {
  int64_t min_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const Path& directory : list_cgroup_directories(root, "memory")) {
    // Without a limit, version 2 has "max" and version 1 a number near 2^63.
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t bytes = 0; std::ifstream(directory / name) >> bytes) min_bytes = std::min(min_bytes, bytes);
    }
  }
  return min_bytes;
}

}  // namespace shardsage
