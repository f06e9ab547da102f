// The limits that this process's control groups set, in version 1 or 2. `root` replaces / in tests.
#pragma once

#include <shardsage/base/file.h>

#include <cstdint>
#include <optional>

namespace shardsage {

// The CPU time allowed, in cores; nullopt if there is no limit.
std::optional<double> read_cpu_quota(const Path& root = "/");

// In bytes: the lowest limit of the control groups, or the host's physical memory if that is less.
int64_t read_memory_limit(const Path& root = "/");

}  // namespace shardsage
