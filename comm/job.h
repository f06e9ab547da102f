// The lifecycle of one rank: MPI initialization, thread configuration, and coordinated shutdown.
#pragma once

#include <shardsage/comm/group.h>

#include <array>
#include <csignal>
#include <functional>
#include <string>

namespace shardsage {

// The back end for collectives on GPU tensors. `automatic` selects NCCL if it initializes on all ranks, and
// MPI otherwise.
enum class Collectives { automatic, nccl, mpi };

struct JobOptions {
  // Threads per rank. 0 divides the host's cores among its ranks.
  int threads = 0;
  // The job fails if a rank sends no heartbeat for this long. A background thread sends the heartbeats, so a
  // long computation does not cause a timeout.
  double timeout_seconds = 60;
  // Assigns each rank a GPU of its host. Group::device() returns it, and train() and predict() use it.
  bool cuda = false;
  Collectives collectives = Collectives::automatic;
};

// The exit status of a job.
enum ExitStatus {
  kSucceeded = 0,
  // Failed before the work began, so a restart would fail too.
  kRejected = 1,
  // Failed after the work began, or lost a rank.
  kFailed = 3,
  // Stopped by a signal that StopSignals recorded. The value is EX_TEMPFAIL.
  kStopped = 75,
};

// Joins the ranks that mpirun or srun started, or else runs as a single process, and calls `body` with the
// group of all ranks. Returns the exit status for main(). If `body` throws on any rank, the error is printed
// once and every rank exits with a non-zero status.
int run_job(const std::function<void(const Group&)>& body, const JobOptions& options = {});

// Terminates the job as if its body had thrown, but without unwinding the stack. Thread-safe.
[[noreturn]] void abort_job(const std::string& cause);

// Registers `link` with the watchdog, in place of any earlier link, so that an error or a timeout on it
// terminates the job. Has no effect in a single-rank job.
void watch_gpu_link(const std::shared_ptr<GpuLink>& link);

// Whether the job's standard error is a terminal. A rank's own descriptor leads to mpirun, so isatty() cannot
// determine this.
bool is_progress_on_terminal();

// Records SIGINT, SIGTERM and SIGUSR1 during its lifetime, so that a job can save its state before it exits.
// Except under nohup, it also records SIGHUP, and a closed pipe on standard error as SIGPIPE. Once the first
// instance exists, a failure has status kFailed instead of kRejected.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  // The signal that this rank has received, or 0.
  int received() const;

 private:
  bool under_nohup_;
  std::array<struct sigaction, 4> previous_actions_{};
};

}  // namespace shardsage
