// Transfers bytes between ranks over one MPI communicator. Waits use backoff instead of spinning.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace shardsage {

void check_mpi(int code);

struct Transfer {
  enum Direction { send, receive };

  Direction direction;
  int peer;
  std::span<std::byte> bytes;
};

class Channel {
 public:
  explicit Channel(MPI_Comm comm) : comm_(comm) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  MPI_Comm comm() const { return comm_; }
  MPI_Comm duplicate() const;

  // Runs all `transfers` concurrently and consumes their byte spans. There may be at most one per peer and
  // direction. If it throws, MPI may still access the buffers.
  void exchange(std::span<Transfer> transfers) const;
  void broadcast(std::span<std::byte> bytes, int root) const;
  void barrier() const;

  void interrupt() { interrupted_ = true; }

 private:
  void start_next_chunk(Transfer& transfer, MPI_Request& request) const;
  // Waits for at least one request and returns the indices of the completed ones; empty if none was active.
  std::vector<int> wait_some(std::span<MPI_Request> requests) const;

  MPI_Comm comm_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace shardsage
