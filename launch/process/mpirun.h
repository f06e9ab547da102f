#pragma once

#include <shardsage/launch/process/ranks.h>

namespace shardsage {

// Runs this program with `arguments` under mpirun, on the ranks and hosts of `options`, and waits for it.
// Forwards signals and prints exactly one message for a failure. Returns an ExitStatus.
int run_under_mpirun(const LaunchOptions& options, const std::vector<std::string>& arguments,
                     const std::string& launch_id);

}  // namespace shardsage
