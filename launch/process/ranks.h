// Launches a command on its ranks.
#pragma once

#include <shardsage/comm/job.h>

#include <functional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace shardsage {

inline constexpr int kMaxRanks = 4096;

struct LaunchOptions {
  // 0 starts one rank per host, or one per slot if the hosts specify slots.
  int ranks = 0;
  // Each NAME or NAME:SLOTS.
  std::vector<std::string> hosts;
  std::string hostfile;
  int restarts = 0;
  JobOptions job;

  bool has_hosts() const { return !hosts.empty() || !hostfile.empty(); }
};

// Throws unless `device` is "cpu" or "cuda".
bool is_cuda_device(const std::string& device);

// Adds --ranks, --hosts, --hostfile, --device, --collectives, --threads and --timeout to `command`.
void add_launch_options(CLI::App& command, LaunchOptions& options);

// Runs `body` on every rank and returns the exit status. Under mpirun or srun, it joins the existing ranks.
// Otherwise, if `options` request ranks, hosts or restarts, it starts this program with `arguments` under
// mpirun; a restart has the same arguments and the same kLaunchIdVariable. Otherwise it runs `body` in this
// process.
int launch(const LaunchOptions& options, const std::vector<std::string>& arguments,
           const std::function<void(const Group&)>& body);

}  // namespace shardsage
