// A thread in each rank that detects missing heartbeats and failed GPU collectives. On any failure, it
// terminates all ranks with one error message.
#pragma once

#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/gpu/gpu_link.h>
#include <shardsage/comm/group.h>
#include <shardsage/comm/mpi/channel.h>
#include <shardsage/comm/runtime/environment.h>

#include <condition_variable>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace shardsage {

// Exits the process without running destructors, because other threads may still be using the objects.
[[noreturn]] void exit_now(int status);

class Watchdog {
 public:
  // Collective.
  Watchdog(const Group& world, double timeout_seconds);

  // Thread-safe. Rank 0 prints the failure, or this rank does if rank 0 does not respond.
  [[noreturn]] void report_failure(const Failure& failure);
  // Thread-safe.
  void watch_link(const std::shared_ptr<GpuLink>& link);
  // Collective. Stops the thread and completes every message, as MPI_Finalize requires. It has no timeout.
  void drain_messages();

 private:
  enum Tag { kHeartbeat, kFailureReport, kQuit, kLastMessage };

  void run_loop(const std::stop_token& stop);
  void send(int destination, Tag tag, const Failure& payload = {});
  void send_to_all(Tag tag, const Failure& payload = {});
  void read_messages();
  void check_heartbeats(double elapsed_seconds);
  void check_link(double elapsed_seconds);
  void add_failure(const Failure& failure);
  void check_failures();
  void broadcast_failure(const Failure& failure);
  void drive_progress(double seconds);
  std::string describe_rank(int rank) const;

  struct PendingSend {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  Group world_;
  Channel channel_;
  double timeout_seconds_;
  pid_t parent_pid_;
  std::vector<double> seconds_since_message_;
  std::list<PendingSend> pending_sends_;
  // The number of other ranks whose kLastMessage has arrived.
  int finished_rank_count_ = 0;
  std::weak_ptr<GpuLink> link_;
  std::future<LinkProgress> link_poll_;
  // For each rank, LinkProgress::started as of its last heartbeat.
  std::vector<int64_t> started_collectives_;
  int64_t completed_collectives_ = 0;
  double stalled_seconds_ = 0;

  // Guards all other members.
  std::mutex mutex_;
  std::condition_variable_any stop_condition_;
  std::map<int, Failure> failures_;
  std::optional<Stopwatch> failure_timer_;

  std::jthread thread_;
};

}  // namespace shardsage
