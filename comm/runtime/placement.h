// Detects, from environment variables, the launcher that started this process.
#pragma once

#include <optional>
#include <string_view>

namespace shardsage {

struct LaunchInfo {
  int rank = 0;
  int world_size = 1;
  // 0 if unknown.
  int local_world_size = 0;
  // False if the processes cannot connect to each other: srun without PMIx, or a foreign launcher.
  bool can_join = true;
  // The name of the launcher, if it is neither Open MPI's mpirun nor srun.
  std::string_view foreign_launcher;
  // True for the tasks of `srun --pty`.
  bool in_pty_step = false;
};

// This process's rank and world size; nullopt if no launcher started it.
std::optional<LaunchInfo> detect_launch_info();
// Makes detect_launch_info() return nullopt from now on, so that this process runs as a single process.
void leave_job();

}  // namespace shardsage
