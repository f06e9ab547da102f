#pragma once

#include <shardsage/launch/process/ranks.h>

namespace shardsage {

struct Host {
  std::string name;
  int ranks = 1;

  bool operator==(const Host&) const = default;
};

// Divides `options.ranks` among the hosts of --hosts or --hostfile, in proportion to their slots. Returns the
// hosts that get at least one rank; empty if neither option is given.
std::vector<Host> assign_ranks_to_hosts(const LaunchOptions& options);

}  // namespace shardsage
