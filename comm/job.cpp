#include <c10/util/Exception.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/gpu/accelerator.h>
#include <shardsage/comm/job.h>
#include <shardsage/comm/mpi/world.h>
#include <shardsage/comm/runtime/cores.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/comm/runtime/hangup.h>
#include <shardsage/comm/runtime/libraries.h>
#include <shardsage/comm/runtime/output_guard.h>
#include <shardsage/comm/runtime/watchdog.h>
#include <shardsage/tensor/stream_event.h>
#include <unistd.h>

#include <atomic>

namespace shardsage {
namespace {

constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGUSR1, SIGHUP};
// A lower bound on the startup timeout, because loading the libraries from a cold disk can take longer than a
// short JobOptions::timeout_seconds.
constexpr double kMinStartupTimeoutSeconds = 20;

std::atomic<int> stop_signal = 0;
std::atomic<bool> has_work_begun = false;
std::atomic<Watchdog*> active_watchdog = nullptr;

int get_failure_status() {
  if (stop_signal != 0) return kStopped;
  return has_work_begun ? kFailed : kRejected;
}

// Returns the error message if `work` throws.
std::optional<std::string> run_and_catch(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const c10::OutOfMemoryError&) {
    return fmt::format(
        "the GPU is out of memory: lower {}, {} or {}, use more GPUs, or keep less of the graph on the GPU "
        "with {}",
        "batch-size"_option, "fanout"_option, "hidden"_option, "gpu-mib"_option);
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an unknown exception was thrown";
  }
}

// Returns a thread that prints `failure` and exits the process unless it is destroyed within `seconds`, plus
// 2 seconds per rank. It covers MPI's initialization and finalization, during which the watchdog cannot run.
std::jthread start_exit_timer(double seconds, int rank, Failure failure) {
  return std::jthread([=, failure = std::move(failure)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const std::chrono::duration<double> timeout(seconds + 2 * rank);
    if (std::condition_variable_any().wait_for(lock, stop, timeout, [&] { return stop.stop_requested(); }))
      return;
    print_failure(failure);
    exit_now(failure.status);
  });
}

Group initialize_mpi(const LaunchInfo& launch_info) {
  configure_mpi(launch_info);
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided));
  require(provided == MPI_THREAD_MULTIPLE, "{} was built without MPI_THREAD_MULTIPLE", get_mpi_version());
  Group world = get_world_group();
  // Open MPI falls back to a world of size one if the process cannot reach its launcher.
  require(world.size() == launch_info.world_size,
          "this is one of {} ranks, but {} found only {}: mpirun has exited, or the "
          "mpirun or srun that started it belongs to another MPI installation",
          launch_info.world_size, get_mpi_version(), world.size());
  return world;
}

void check_versions(const Group& world) {
  const auto versions = world.all_gather(std::string(get_program_version()));
  for (int rank = 1; rank < world.size(); ++rank) {
    require(versions[rank] == versions[0], "rank {} on {} runs {}, but rank 0 on {} runs {}", rank,
            world.hosts()[rank], versions[rank], world.hosts()[0], versions[0]);
  }
}

void run_distributed(const std::function<void(const Group&)>& body, const JobOptions& options,
                     const LaunchInfo& launch_info) {
  const double timeout = std::max(options.timeout_seconds, kMinStartupTimeoutSeconds);
  const auto start_timeout = [&](const char* phase) {
    const auto cause = fmt::format("rank {} on {} waited {:g} seconds ({}) for the other ranks to {}",
                                   launch_info.rank, get_host_name(), timeout, "timeout"_option, phase);
    return start_exit_timer(timeout, launch_info.rank, {cause, kFailed});
  };
  std::jthread timer = start_timeout("join; check that the hosts can reach each other");
  const LoadedLibraries libraries = list_loaded_libraries();
  const Group world = initialize_mpi(launch_info);
  {
    Watchdog watchdog(world, options.timeout_seconds);
    active_watchdog = &watchdog;
    timer = {};
    const auto cause = run_and_catch([&] {
      check_versions(world);
      check_libraries(world, libraries);
      // Rank 0's options may come from a configuration file that the other ranks cannot read.
      const int root_thread_count = std::stoi(world.broadcast(std::to_string(options.threads)));
      configure_threads(world, options.threads > 0 ? options.threads : root_thread_count);
      const bool cuda = !world.broadcast(options.cuda ? "cuda" : "").empty();
      const auto collectives = static_cast<Collectives>(
          std::stoi(world.broadcast(std::to_string(static_cast<int>(options.collectives)))));
      // The group must outlive the barrier, because other ranks may still be reading data that this rank has
      // sent.
      const Group group = cuda ? assign_gpus(world, timeout, collectives) : world.duplicate();
      body(group);
      if (cuda) get_current_stream(group.device()).synchronize();
      world.barrier();
    });
    if (cause) abort_job(*cause);
    active_watchdog = nullptr;
    timer = start_timeout("finish");
    watchdog.drain_messages();
  }
  check_mpi(MPI_Finalize());
}

bool was_mpi_initialized() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  return initialized != 0;
}

}  // namespace

int run_job(const std::function<void(const Group&)>& body, const JobOptions& options) {
  const LaunchInfo launch_info = detect_launch_info().value_or(LaunchInfo{});
  // The output of several ranks goes to their launcher, and Open MPI needs the descriptor of `stderr`.
  std::optional<OutputGuard> output_guard;
  if (launch_info.world_size == 1) output_guard.emplace();
  const auto cause = run_and_catch([&] {
    require(launch_info.foreign_launcher.empty(),
            "{} started this process as rank {} of several, which cannot connect to each other; run "
            "shardsage once, with {} or {}, or use {}",
            launch_info.foreign_launcher, launch_info.rank, "ranks"_option, "hosts"_option,
            get_mpirun_path().string());
    require(launch_info.can_join,
            "srun started {} tasks that cannot connect to each other; use `srun --mpi=pmix`, or run "
            "`shardsage ... {}` in the allocation without srun",
            launch_info.world_size, "ranks"_option.with_value(std::to_string(launch_info.world_size)));
    if (launch_info.world_size > 1) {
      require(!was_mpi_initialized(), "a process can join the other ranks only once");
      run_distributed(body, options, launch_info);
      return;
    }
    const Group single_rank;
    configure_threads(single_rank, options.threads);
    body(options.cuda ? assign_gpus(single_rank, std::max(options.timeout_seconds, kMinStartupTimeoutSeconds),
                                    options.collectives)
                      : single_rank);
  });
  if (!cause) return kSucceeded;
  // A foreign launcher may kill rank 0 before it prints, or keep a separate log for each process.
  if (launch_info.can_join || launch_info.rank == 0 || !launch_info.foreign_launcher.empty())
    print_failure({*cause, get_failure_status()});
  return get_failure_status();
}

void abort_job(const std::string& cause) {
  // Longer than any real cause, and short enough for MPI to send without waiting for the receiver.
  constexpr size_t kMaxCauseLength = 3000;
  if (Watchdog* current = active_watchdog)
    current->report_failure({cause.substr(0, kMaxCauseLength), get_failure_status()});
  print_failure({cause, get_failure_status()});
  exit_now(get_failure_status());
}

void watch_gpu_link(const std::shared_ptr<GpuLink>& link) {
  if (Watchdog* current = active_watchdog) current->watch_link(link);
}

bool is_progress_on_terminal() {
  const char* launcher = std::getenv(kLauncherVariable);
  return launcher != nullptr ? std::string_view(launcher) == "terminal" : isatty(STDERR_FILENO) != 0;
}

StopSignals::StopSignals() : under_nohup_(is_sighup_ignored()) {
  has_work_begun = true;
  stop_signal = 0;
  struct sigaction action = {};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kStopSignals.size(); ++i)
    sigaction(kStopSignals[i], kStopSignals[i] == SIGHUP && under_nohup_ ? nullptr : &action,
              &previous_actions_[i]);
}

// While a stopped job unwinds, the handlers stay installed, so that a repeated signal cannot interrupt the
// shutdown.
StopSignals::~StopSignals() {
  if (stop_signal != 0 && std::uncaught_exceptions() > 0) return;
  for (size_t i = 0; i < kStopSignals.size(); ++i) sigaction(kStopSignals[i], &previous_actions_[i], nullptr);
}

// SIGPIPE is not handled directly, because a socket to a failed rank raises it too, and that is not a stop
// request.
int StopSignals::received() const {
  if (stop_signal == 0 && !under_nohup_ && is_stderr_pipe_closed()) stop_signal = SIGPIPE;
  return stop_signal;
}

}  // namespace shardsage
