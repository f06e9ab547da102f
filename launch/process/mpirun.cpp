#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/runtime/hangup.h>
#include <shardsage/comm/runtime/output_guard.h>
#include <shardsage/launch/process/child.h>
#include <shardsage/launch/process/hosts.h>
#include <shardsage/launch/process/job_output.h>
#include <shardsage/launch/process/mpirun.h>
#include <shardsage/launch/process/slurm.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace shardsage {
namespace {

Variables make_mpirun_variables(const LaunchOptions& options, const std::string& launch_id) {
  Variables variables = copy_environment();
  variables[kLauncherVariable] = isatty(STDERR_FILENO) != 0 ? "terminal" : "file";
  variables[kLaunchIdVariable] = launch_id;
  // On other hosts, Open MPI prepends its own library directory, which overrides the program's DT_RUNPATH.
  // Forwarding replaces that value, and the loader ignores an empty one.
  variables.emplace("LD_LIBRARY_PATH", "");
  configure_for_slurm(variables, options.has_hosts() ? 0 : std::max(options.ranks, 1));
  return variables;
}

std::vector<std::string> make_mpirun_command(const LaunchOptions& options, const Variables& variables,
                                             const std::vector<std::string>& arguments) {
  std::vector<std::string> command = {get_mpirun_path(), "--allow-run-as-root", "--oversubscribe",
                                      "--bind-to", "none"};
  int rank_count = 0;
  std::vector<std::string> slots;
  for (const Host& host : assign_ranks_to_hosts(options)) {
    slots.push_back(fmt::format("{}:{}", host.name, host.ranks));
    rank_count += host.ranks;
  }
  if (!slots.empty()) command.insert(command.end(), {"--host", fmt::to_string(fmt::join(slots, ","))});
  command.insert(command.end(), {"-np", std::to_string(std::max({rank_count, options.ranks, 1}))});
  command.insert(command.end(), {"-x", kLauncherVariable, "-x", kLaunchIdVariable});
  for (const std::string& name : list_forwarded_names(variables)) command.insert(command.end(), {"-x", name});
  command.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  for (const std::string& argument : arguments) {
    require(argument != ":", "mpirun cannot forward the argument \":\"; for a file, write \"./:\"");
    command.push_back(argument);
  }
  return command;
}

void write_to_stderr(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

// When ssh fails, mpirun exits with ssh's status, often before it has printed its own notice.
Failure describe_mpirun_status(int mpirun_status) {
  if (mpirun_status == 255 || mpirun_status == 127) return make_launch_failure("every host");
  return {fmt::format("mpirun exited with status {}", mpirun_status), kFailed};
}

// Supervises one run of mpirun.
class Supervisor {
 public:
  Supervisor(std::vector<std::string> command, const Variables& variables)
      : mpirun_(std::move(command), variables) {}

  int run() {
    while (true) {
      const Child::Events events = mpirun_.poll_events();
      write_to_stderr(output_.append(events.stderr_text));
      if (stdout_error_ == 0) stdout_error_ = write_to_descriptor(STDOUT_FILENO, events.stdout_text);
      if (events.signal != 0) forward_signal(events.signal);
      if (events.status) return report_outcome(*events.status);
      if (!under_nohup_ && is_stderr_pipe_closed()) forward_signal(SIGPIPE);
      if (!shutdown_timer_ && (output_.reported_status() || output_.diagnose_failure()))
        shutdown_timer_.emplace();
      if (shutdown_timer_) escalate_shutdown(shutdown_timer_->seconds());
    }
  }

 private:
  // On SIGINT or SIGTERM, mpirun kills the ranks with no time for a checkpoint, but it forwards SIGUSR1. A
  // second Ctrl-C terminates the job without waiting for the checkpoint.
  void forward_signal(int signal) {
    if (signal == SIGTSTP) {
      mpirun_.send_signal(SIGTSTP);
      raise(SIGSTOP);
      mpirun_.send_signal(SIGCONT);
    } else if (stop_signal_ == 0) {
      stop_signal_ = signal;
      signal_timer_.restart();
      mpirun_.send_signal(SIGUSR1);
    } else if (signal == SIGINT && signal_timer_.seconds() > kDuplicateSignalSeconds && !shutdown_timer_) {
      mpirun_.send_signal(SIGHUP);
      shutdown_timer_.emplace();
    }
  }

  // mpirun waits for every host to acknowledge the shutdown, which an unreachable host never does.
  void escalate_shutdown(double elapsed_seconds) {
    if (elapsed_seconds > 5) {
      mpirun_.send_signal(SIGKILL);
    } else if (elapsed_seconds > 2.5 && !std::exchange(has_sent_sighup_, true)) {
      mpirun_.send_signal(SIGHUP);
    }
  }

  int report_outcome(int mpirun_status) {
    write_to_stderr(output_.flush());
    if (const auto status = output_.reported_status()) {
      return stop_signal_ != 0 && status == kFailed ? kRejected : *status;
    }
    if (stop_signal_ != 0 && (mpirun_status != 0 || shutdown_timer_)) {
      print_failure({fmt::format("stopped by signal {} ({})", stop_signal_, strsignal(stop_signal_))});
      return 128 + stop_signal_;
    }
    const auto diagnosis = output_.diagnose_failure();
    // The notices are also printed if they contain Open MPI's stack trace of a crash.
    if (!diagnosis || output_.notices().find("Process received signal") != std::string::npos) {
      write_to_stderr(output_.notices());
    }
    if (mpirun_status == 0 && !diagnosis) return report_stdout_error();
    const Failure failure = diagnosis.value_or(describe_mpirun_status(mpirun_status));
    print_failure(failure);
    return failure.status;
  }

  // The ranks write to mpirun, so only this process knows whether their results were delivered.
  int report_stdout_error() const {
    if (stdout_error_ == 0) return kSucceeded;
    if (stdout_error_ == EPIPE) return 128 + SIGPIPE;
    print_failure({fmt::format("cannot write to standard output: {}", std::strerror(stdout_error_))});
    return kRejected;
  }

  // A wrapper may send one signal both to this process and to its group. A repeat within this time is
  // ignored.
  static constexpr double kDuplicateSignalSeconds = 0.3;

  // Must be initialized before `mpirun_`, which installs a SIGHUP handler.
  bool under_nohup_ = is_sighup_ignored();
  Child mpirun_;
  JobOutput output_;
  // The errno of the first write that failed.
  int stdout_error_ = 0;
  int stop_signal_ = 0;
  Stopwatch signal_timer_;
  std::optional<Stopwatch> shutdown_timer_;
  bool has_sent_sighup_ = false;
};

}  // namespace

int run_under_mpirun(const LaunchOptions& options, const std::vector<std::string>& arguments,
                     const std::string& launch_id) {
  std::fflush(stdout);
  const Variables variables = make_mpirun_variables(options, launch_id);
  return Supervisor(make_mpirun_command(options, variables, arguments), variables).run();
}

}  // namespace shardsage
