// Information about the job that is available before MPI is initialized.
#pragma once

#include <shardsage/base/file.h>
#include <shardsage/comm/runtime/placement.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

namespace shardsage {

// Set in the ranks that shardsage launches itself: "terminal" if the launcher's standard error is a terminal,
// and "file" otherwise.
inline constexpr const char* kLauncherVariable = "SHARDSAGE_LAUNCHER";

// Has the same value in every attempt of one launch: across LaunchOptions::restarts, or the requeues of
// train.sbatch.
inline constexpr const char* kLaunchIdVariable = "SHARDSAGE_LAUNCH_ID";

// A rank that shardsage launched prints this prefix and the job's exit status before an error message. The
// launcher parses and removes both.
inline constexpr std::string_view kFailurePrefix = "\036status=";

struct Failure {
  std::string cause;
  int status = 0;
};

std::optional<int> get_integer_variable(const char* name);
std::string get_host_name();
// Empty if there is no such process.
std::string get_process_name(pid_t process);
bool is_started_by_launcher();
void print_failure(const Failure& failure);

// "shardsage 1.2.3"
std::string_view get_program_version();
std::string get_mpi_version();
// The mpirun that belongs to the loaded MPI library.
Path get_mpirun_path();

// Sets Open MPI's and NCCL's environment variables, except those that the user has set.
void configure_mpi(const LaunchInfo& launch_info);

}  // namespace shardsage
