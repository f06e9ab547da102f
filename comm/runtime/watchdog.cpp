#include <fmt/format.h>
#include <shardsage/base/error.h>
#include <shardsage/base/temporary_path.h>
#include <shardsage/comm/job.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/comm/runtime/watchdog.h>
#include <unistd.h>

#include <algorithm>

namespace shardsage {

using namespace std::chrono_literals;

// Time for the error message to be forwarded and for every rank to be notified, before the first exit makes
// mpirun kill the job.
constexpr double kExitDelaySeconds = 0.15;

void exit_now(int status) {
  std::fflush(stdout);
  // SIGALRM terminates the process if the file system hangs.
  alarm(10);
  remove_temporary_paths();
  _exit(status);
}

Watchdog::Watchdog(const Group& world, double timeout_seconds)
    : world_(world),
      channel_(Channel(MPI_COMM_WORLD).duplicate()),
      timeout_seconds_(timeout_seconds),
      parent_pid_(getppid()),
      seconds_since_message_(world.size()),
      started_collectives_(world.size()),
      thread_([this](const std::stop_token& stop) { run_loop(stop); }) {}

void Watchdog::report_failure(const Failure& failure) {
  {
    const std::scoped_lock lock(mutex_);
    add_failure(failure);
  }
  while (true) pause();
}

void Watchdog::add_failure(const Failure& failure) {
  if (failures_.emplace(world_.rank(), failure).second && world_.rank() != 0)
    send(0, kFailureReport, failure);
}

void Watchdog::watch_link(const std::shared_ptr<GpuLink>& link) {
  const std::scoped_lock lock(mutex_);
  link_ = link;
}

// Messages between two ranks arrive in order, so nothing is in flight from a rank once its kLastMessage has
// arrived.
void Watchdog::drain_messages() {
  thread_ = {};
  send_to_all(kLastMessage);
  for (read_messages(); finished_rank_count_ < world_.size() - 1 || !pending_sends_.empty(); read_messages())
    std::this_thread::sleep_for(1ms);
}

void Watchdog::run_loop(const std::stop_token& stop) {
  const double heartbeat_interval_seconds = std::min(timeout_seconds_ / 8, 5.0);
  Stopwatch tick_timer;
  Stopwatch heartbeat_timer;
  std::unique_lock lock(mutex_);
  while (!stop_condition_.wait_for(lock, stop, 50ms, [&] { return stop.stop_requested(); })) {
    // If mpirun has exited, no process is left to terminate this rank or to read its output.
    if (getppid() != parent_pid_) exit_now(kFailed);
    if (heartbeat_timer.seconds() >= heartbeat_interval_seconds) {
      heartbeat_timer.restart();
      send_to_all(kHeartbeat, {.cause = std::to_string(started_collectives_[world_.rank()])});
    }
    read_messages();
    check_failures();
    // The cap keeps time that this rank spent suspended from counting toward the other ranks' timeouts.
    const double elapsed_seconds = std::min(tick_timer.restart(), 0.25);
    check_heartbeats(elapsed_seconds);
    check_link(elapsed_seconds);
  }
}

// MPI errors are ignored here and below: an unreachable rank is detected by its heartbeat timeout.
void Watchdog::send(int destination, Tag tag, const Failure& payload) {
  PendingSend& message = pending_sends_.emplace_back(static_cast<char>(payload.status) + payload.cause);
  MPI_Isend(message.bytes.data(), static_cast<int>(message.bytes.size()), MPI_BYTE, destination, tag,
            channel_.comm(), &message.request);
}

void Watchdog::send_to_all(Tag tag, const Failure& payload) {
  for (int rank = 0; rank < world_.size(); ++rank) {
    if (rank != world_.rank()) send(rank, tag, payload);
  }
}

void Watchdog::read_messages() {
  pending_sends_.remove_if([](PendingSend& message) {
    int done = 0;
    MPI_Test(&message.request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  });
  // An unsuccessful probe still drives MPI's progress engine, so the next probe may find a message.
  for (int empty_probe_count = 0; empty_probe_count < 4;) {
    int found = 0;
    MPI_Status envelope{};
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, channel_.comm(), &found, &envelope);
    if (found == 0) {
      ++empty_probe_count;
      continue;
    }
    int size = 0;
    MPI_Get_count(&envelope, MPI_BYTE, &size);
    std::string bytes(size, '\0');
    const int source = envelope.MPI_SOURCE;
    MPI_Recv(bytes.data(), size, MPI_BYTE, source, envelope.MPI_TAG, channel_.comm(), MPI_STATUS_IGNORE);
    seconds_since_message_[source] = 0;
    if (envelope.MPI_TAG == kHeartbeat) started_collectives_[source] = std::stoll(bytes.substr(1));
    if (envelope.MPI_TAG == kFailureReport)
      failures_.emplace(source, Failure{bytes.substr(1), bytes.front()});
    if (envelope.MPI_TAG == kLastMessage) ++finished_rank_count_;
    if (envelope.MPI_TAG == kQuit) {
      drive_progress(kExitDelaySeconds);
      exit_now(bytes.front());
    }
  }
}

// The timeout grows with the rank, so that only the lowest rank that detects the failure prints it.
void Watchdog::check_heartbeats(double elapsed_seconds) {
  for (double& seconds : seconds_since_message_) seconds += elapsed_seconds;
  seconds_since_message_[world_.rank()] = 0;
  const auto max_silence = std::ranges::max_element(seconds_since_message_);
  if (*max_silence < timeout_seconds_ + 0.5 * world_.rank()) return;
  broadcast_failure(
      {fmt::format("{} has not answered {} for {:g} seconds ({}): it is suspended or unreachable",
                   describe_rank(static_cast<int>(max_silence - seconds_since_message_.begin())),
                   describe_rank(world_.rank()), timeout_seconds_, "timeout"_option),
       kFailed});
  // The launcher terminates the job next, unless this host is the unreachable one. Open MPI's daemon on this
  // host would then run until TCP times out, so it is killed.
  if (is_started_by_launcher() && get_process_name(parent_pid_) == "prted") {
    drive_progress(4);
    if (getppid() == parent_pid_) kill(parent_pid_, SIGKILL);
  }
  exit_now(kFailed);
}

// A rank may be busy for any time, so a collective's timeout runs only once it has started on every rank.
void Watchdog::check_link(double elapsed_seconds) {
  const std::shared_ptr<GpuLink> link = link_.lock();
  if (!link) return;
  try {
    // A CUDA call can block behind another thread's, such as a cudaFree that waits for the collective. A rank
    // in that state is not busy, so it counts as having started.
    if (!link_poll_.valid())
      link_poll_ = std::async(std::launch::async, [link] { return link->poll_progress(); });
    const LinkProgress progress =
        link_poll_.wait_for(20ms) == std::future_status::ready
            ? link_poll_.get()
            : LinkProgress{.started = INT64_MAX, .completed = completed_collectives_};
    started_collectives_[world_.rank()] = progress.started;
    const bool stalled = std::exchange(completed_collectives_, progress.completed) == progress.completed &&
                         std::ranges::min(started_collectives_) > progress.completed;
    stalled_seconds_ = stalled ? stalled_seconds_ + elapsed_seconds : 0;
    require(stalled_seconds_ < timeout_seconds_,
            "a GPU collective has not completed {:g} seconds ({}) after all ranks started it: check the "
            "links between the GPUs with NCCL_DEBUG=INFO, or use {}",
            timeout_seconds_, "timeout"_option, "collectives"_option.with_value("mpi"));
  } catch (const c10::Error& error) {
    add_failure({error.what_without_backtrace(), kFailed});
  } catch (const std::exception& error) {
    add_failure({error.what(), kFailed});
  }
}

// Waits briefly for the other ranks' reports, because an error that every rank reports is printed without
// naming a rank.
void Watchdog::check_failures() {
  if (failures_.empty()) return;
  if (!failure_timer_) failure_timer_.emplace();
  const bool all_failed = std::ssize(failures_) == world_.size();
  const double report_timeout_seconds = world_.rank() == 0 ? 0.3 : 3 + 0.5 * world_.rank();
  if (!all_failed && failure_timer_->seconds() < report_timeout_seconds) return;

  auto [rank, failure] = *failures_.begin();
  bool is_same_on_all_ranks = all_failed;
  for (const auto& [other_rank, other] : failures_) {
    is_same_on_all_ranks &= other.cause == failure.cause;
    // A signal may have reached only one rank.
    if (other.status == kStopped) failure.status = kStopped;
  }
  if (!is_same_on_all_ranks) failure.cause += fmt::format(" ({})", describe_rank(rank));
  broadcast_failure(failure);
  exit_now(failure.status);
}

void Watchdog::broadcast_failure(const Failure& failure) {
  print_failure(failure);
  send_to_all(kQuit, {.status = failure.status});
  drive_progress(kExitDelaySeconds);
}

// Polls MPI for `seconds`, so that pending sends are delivered.
void Watchdog::drive_progress(double seconds) {
  for (const Stopwatch stopwatch; stopwatch.seconds() < seconds; std::this_thread::sleep_for(1ms)) {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, kQuit, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
  }
}

std::string Watchdog::describe_rank(int rank) const {
  return fmt::format("rank {} on {}", rank, world_.hosts()[rank]);
}

}  // namespace shardsage
