#include <shardsage/base/error.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/comm/runtime/output_guard.h>
#include <shardsage/launch/process/mpirun.h>
#include <shardsage/launch/process/ranks.h>
#include <shardsage/launch/process/variables.h>

#include <algorithm>
#include <random>
#include <thread>

namespace shardsage {
namespace {

// Under an external mpirun or srun, rejects the options that only shardsage's own launcher can apply, instead
// of silently ignoring them.
void check_options_match_launcher(const LaunchOptions& options, const Group& group) {
  if (is_started_by_launcher()) return;
  require(options.ranks == 0 || options.ranks == group.size(),
          "--ranks is {}, but mpirun or srun started {}; omit one of them", options.ranks, group.size());
  require(!options.has_hosts(), "--hosts and --hostfile start the ranks, so do not use mpirun or srun");
  require(options.restarts == 0, "--restarts starts the ranks, so use --ranks instead of mpirun or srun");
}

// A launch id makes `train` resume despite --overwrite. So a command accepts one only from its launcher, or
// from train.sbatch in the same Slurm job.
void drop_inherited_launch_id() {
  const Variables variables = copy_environment();
  const std::string job_prefix = fmt::format("slurm:{}:{}:", get_variable(variables, "SLURM_CLUSTER_NAME"),
                                             get_variable(variables, "SLURM_JOB_ID"));
  if (!is_started_by_launcher() && !get_variable(variables, kLaunchIdVariable).starts_with(job_prefix))
    unsetenv(kLaunchIdVariable);
}

std::string choose_launch_id() {
  if (const char* id = std::getenv(kLaunchIdVariable)) return id;
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

int run_with_restarts(const LaunchOptions& options, const std::vector<std::string>& arguments) {
  const OutputGuard output_guard;
  const std::string launch_id = choose_launch_id();
  int status = run_under_mpirun(options, arguments, launch_id);
  for (int restart = 1; restart <= options.restarts && status == kFailed; ++restart) {
    fmt::print(stderr, "Restart {} of {}\n", restart, options.restarts);
    // Exponential backoff: a link or a host that has just failed may need time to recover.
    std::this_thread::sleep_for(std::chrono::seconds((1 << std::min(restart - 1, 6)) - 1));
    status = run_under_mpirun(options, arguments, launch_id);
  }
  return status;
}

}  // namespace

int launch(const LaunchOptions& options, const std::vector<std::string>& arguments,
           const std::function<void(const Group&)>& body) {
  // Other ranks do not see rank 0's configuration file, which may name the device.
  require(options.job.cuda || options.job.collectives == Collectives::automatic ||
              detect_launch_info().value_or(LaunchInfo{}).rank > 0,
          "--collectives needs --device cuda");
  drop_inherited_launch_id();
  // Every task of `srun --pty` runs the command, but only task 0 has the terminal. It starts the ranks.
  const LaunchInfo task = detect_launch_info().value_or(LaunchInfo{});
  if (task.in_pty_step && (options.ranks > 0 || options.has_hosts() || options.restarts > 0)) {
    if (task.rank > 0) return kSucceeded;
    leave_job();
  }
  if (detect_launch_info()) {
    const auto checked_body = [&](const Group& group) {
      check_options_match_launcher(options, group);
      body(group);
    };
    return run_job(checked_body, options.job);
  }
  if (options.ranks <= 1 && !options.has_hosts() && options.restarts == 0) return run_job(body, options.job);
  return run_with_restarts(options, arguments);
}

}  // namespace shardsage
