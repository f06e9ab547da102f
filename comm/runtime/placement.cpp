#include <fcntl.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/comm/runtime/placement.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <span>

namespace shardsage {
namespace {

struct ForeignLauncher {
  std::string_view name;
  // Set by this launcher and by none that precedes it in the search.
  const char* marker_variable;
  const char* rank_variable;
  // Null if the launcher does not export the world size. Its rank 0 then runs as a single process, and the
  // other ranks fail.
  const char* size_variable;
};

// These start their processes from a task of srun, whose variables the processes inherit.
constexpr std::array<ForeignLauncher, 2> kNestingLaunchers = {{
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"},
    {"the mpiexec of MPICH or Intel MPI (Hydra)", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE"},
}};

// srun, or a script around mpirun, may set these variables too.
constexpr std::array<ForeignLauncher, 8> kOtherLaunchers = {{
    {"MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"Flux", "FLUX_TASK_RANK", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {"a PMI launcher", "PMI_SIZE", "PMI_RANK", "PMI_SIZE"},
    {"a launcher that sets RANK and WORLD_SIZE", "RANK", "RANK", "WORLD_SIZE"},
    {"a PMI launcher", "PMI_ID", "PMI_ID", nullptr},
    {"Cray PALS", "PALS_RANKID", "PALS_RANKID", nullptr},
    {"Cray's aprun", "ALPS_APP_PE", "ALPS_APP_PE", nullptr},
    {"a PMIx launcher", "PMIX_RANK", "PMIX_RANK", nullptr},
}};

std::optional<LaunchInfo> detect_foreign_launcher(std::span<const ForeignLauncher> launchers) {
  for (const ForeignLauncher& launcher : launchers) {
    if (std::getenv(launcher.marker_variable) == nullptr) continue;
    const int rank = get_integer_variable(launcher.rank_variable).value_or(0);
    const int world_size = launcher.size_variable != nullptr
                               ? get_integer_variable(launcher.size_variable).value_or(0)
                               : rank + 1;
    if (world_size > 1)
      return LaunchInfo{
          .rank = rank, .world_size = world_size, .can_join = false, .foreign_launcher = launcher.name};
  }
  return {};
}

// A shell with job control puts each command into a process group other than the session leader's.
bool is_started_by_interactive_shell() {
  const int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (terminal < 0) return false;
  close(terminal);
  return getpgrp() != getsid(0);
}

// Returns nullopt in an interactive shell. Like a step with one task, that is treated as an allocation in
// which to launch ranks.
std::optional<LaunchInfo> detect_slurm_task(int task_count) {
  const LaunchInfo task{
      .rank = get_integer_variable("SLURM_PROCID").value_or(0),
      .world_size = task_count,
      .local_world_size = get_integer_variable("SLURM_STEP_NUM_NODES") == 1 ? task_count : 0,
      .can_join = get_integer_variable("PMIX_RANK").has_value(),
      .in_pty_step = get_integer_variable("SLURM_PTY_PORT").has_value()};
  if (task.in_pty_step && task.rank == 0 && is_started_by_interactive_shell()) return {};
  return task;
}

bool has_left_job = false;

}  // namespace

std::optional<LaunchInfo> detect_launch_info() {
  if (has_left_job) return {};
  if (const auto foreign = detect_foreign_launcher(kNestingLaunchers)) return foreign;
  if (const auto world_size = get_integer_variable("OMPI_COMM_WORLD_SIZE")) {
    return LaunchInfo{.rank = get_integer_variable("OMPI_COMM_WORLD_RANK").value_or(0),
                      .world_size = *world_size,
                      .local_world_size = get_integer_variable("OMPI_COMM_WORLD_LOCAL_SIZE").value_or(0)};
  }
  const int task_count = get_integer_variable("SLURM_STEP_NUM_TASKS").value_or(0);
  return task_count > 1 ? detect_slurm_task(task_count) : detect_foreign_launcher(kOtherLaunchers);
}

void leave_job() { has_left_job = true; }

}  // namespace shardsage
