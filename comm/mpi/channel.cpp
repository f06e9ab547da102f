#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/mpi/channel.h>

#include <algorithm>
#include <array>
#include <thread>

namespace shardsage {
namespace {

// A message is sent in chunks, with a bounded number in flight. This keeps MPI's counts within an int, lets
// heartbeats overtake a long transfer, and resets the backoff of a waiting rank while data is arriving.
constexpr size_t kChunkBytes = 1 << 20;
constexpr int64_t kMaxChunksInFlight = 16;

std::span<std::byte> take_chunk(std::span<std::byte>& bytes) {
  const auto chunk = bytes.first(std::min(bytes.size(), kChunkBytes));
  bytes = bytes.subspan(chunk.size());
  return chunk;
}

// MPI makes progress only when polled, and its blocking waits spin. Sleeping for a fraction of `idle_seconds`
// adds little latency and frees the core for other threads.
void back_off(double idle_seconds) {
  constexpr double kSpinSeconds = 200e-6;
  if (idle_seconds < kSpinSeconds) {
    std::this_thread::yield();
    return;
  }
  const double max_sleep_seconds = idle_seconds < 2 ? 0.5e-3 : 10e-3;
  std::this_thread::sleep_for(std::chrono::duration<double>(std::min(idle_seconds / 16, max_sleep_seconds)));
}

}  // namespace

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  fail("MPI communication failed: {}", text.data());
}

Channel::~Channel() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized == 0 && !interrupted_ && comm_ != MPI_COMM_WORLD) MPI_Comm_free(&comm_);
}

MPI_Comm Channel::duplicate() const {
  // MPI writes the handle when the request completes, which may be after an interrupt has unwound this frame.
  thread_local MPI_Comm copy = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Comm_idup(comm_, &copy, &request));
  wait_some({&request, 1});
  return copy;
}

void Channel::exchange(std::span<Transfer> transfers) const {
  std::vector<Transfer*> slots;
  for (Transfer& transfer : transfers) {
    const int64_t chunk_count = ceil_div(std::ssize(transfer.bytes), kChunkBytes);
    slots.insert(slots.end(), std::min(chunk_count, kMaxChunksInFlight), &transfer);
  }
  std::vector<MPI_Request> requests(slots.size(), MPI_REQUEST_NULL);
  for (size_t slot = 0; slot < slots.size(); ++slot) start_next_chunk(*slots[slot], requests[slot]);
  for (auto completed = wait_some(requests); !completed.empty(); completed = wait_some(requests)) {
    for (const int slot : completed) start_next_chunk(*slots[slot], requests[slot]);
  }
}

void Channel::broadcast(std::span<std::byte> bytes, int root) const {
  while (!bytes.empty()) {
    const auto chunk = take_chunk(bytes);
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(MPI_Ibcast(chunk.data(), static_cast<int>(chunk.size()), MPI_BYTE, root, comm_, &request));
    wait_some({&request, 1});
  }
}

void Channel::barrier() const {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Ibarrier(comm_, &request));
  wait_some({&request, 1});
}

void Channel::start_next_chunk(Transfer& transfer, MPI_Request& request) const {
  if (transfer.bytes.empty()) return;
  const auto chunk = take_chunk(transfer.bytes);
  const int size = static_cast<int>(chunk.size());
  check_mpi(transfer.direction == Transfer::send
                ? MPI_Isend(chunk.data(), size, MPI_BYTE, transfer.peer, 0, comm_, &request)
                : MPI_Irecv(chunk.data(), size, MPI_BYTE, transfer.peer, 0, comm_, &request));
}

std::vector<int> Channel::wait_some(std::span<MPI_Request> requests) const {
  // One poll processes only a few fragments, and the requests that it completes are reported by the next
  // poll.
  constexpr int kPollsPerBackoff = 4;
  std::vector<int> completed(requests.size());
  const Stopwatch idle_timer;
  for (int64_t poll_count = 1;; ++poll_count) {
    require(!interrupted_, "a wait for other ranks was interrupted");
    int count = 0;
    check_mpi(MPI_Testsome(static_cast<int>(requests.size()), requests.data(), &count, completed.data(),
                           MPI_STATUSES_IGNORE));
    if (count != 0) {
      completed.resize(count == MPI_UNDEFINED ? 0 : count);
      return completed;
    }
    if (poll_count % kPollsPerBackoff == 0) back_off(idle_timer.seconds());
  }
}

}  // namespace shardsage
