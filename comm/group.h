// A process group and its collective operations. A single process is a group of size one.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace shardsage {

// One count per rank, indexed by rank.
using Counts = std::vector<int64_t>;

enum class ReduceOp { sum, max, min };

struct Traffic {
  int64_t bytes_sent = 0;
  // Wall-clock time spent in the group's communication calls.
  double seconds = 0;
};

class GpuLink;

// The device on which a rank computes, and the transport for tensors on that device.
struct Accelerator {
  at::Device device = at::kCPU;
  std::string name;
  // The GPU's free memory at the start of the job, divided by the largest number of ranks on one GPU.
  int64_t free_bytes = 0;
  // If null, GPU tensors are staged in host memory and sent through MPI.
  std::shared_ptr<GpuLink> link;
  // Why MPI is used instead of NCCL, if `link` is null in a group of several ranks.
  std::string mpi_reason;
};

// Every rank must make the same calls in the same order, from one thread at a time. Tensors must be
// contiguous and may be of any size. broadcast(), all_reduce() and all_to_all() also accept GPU tensors, if
// every rank passes one; over a GpuLink, the call returns once the operation is enqueued. Copies of a Group
// share one communicator.
class Group {
 public:
  // A group that contains only this process.
  Group();

  int rank() const;
  int size() const;
  // The name of each rank's host.
  const std::vector<std::string>& hosts() const;
  bool spans_hosts() const;

  const Accelerator& accelerator() const;
  at::Device device() const { return accelerator().device; }

  // The same ranks with a separate communicator and separate Traffic counters, for use on another thread. The
  // duplicate has no GpuLink, because concurrent collectives on two links can deadlock.
  Group duplicate() const;
  // Like duplicate(), but the new group uses `accelerator`.
  Group with_accelerator(Accelerator accelerator) const;
  // Makes this rank's pending and future calls on the group throw. Thread-safe. A failing job uses it to
  // unblock and join a thread that waits for ranks that will never respond.
  void interrupt() const;

  void barrier() const;
  // Reduces `tensor` in place. The result is bit-identical on every rank and in every run.
  void all_reduce(const at::Tensor& tensor, ReduceOp operation = ReduceOp::sum) const;
  // Overwrites `tensor` with that of rank `root`.
  void broadcast(const at::Tensor& tensor, int root = 0) const;
  std::string broadcast(std::string text, int root = 0) const;
  // Stacks the tensors of all ranks, which must have the same shape, along a new first dimension.
  at::Tensor all_gather(const at::Tensor& tensor) const;
  std::vector<std::string> all_gather(const std::string& text) const;

  // Sends counts[r] to rank r. Returns the count received from each rank.
  Counts all_to_all(const Counts& counts) const;
  // Sends the first send_counts[0] rows to rank 0, the next send_counts[1] to rank 1, and so on. Returns the
  // received rows in rank order, receive_counts[r] of them from rank r. A group of size one returns `rows`
  // without copying.
  at::Tensor all_to_all(const at::Tensor& rows, const Counts& send_counts,
                        const Counts& receive_counts) const;

  // Point-to-point transfer. The receiver must pass a tensor of the sender's shape.
  void send(const at::Tensor& tensor, int destination) const;
  void receive(const at::Tensor& tensor, int source) const;

  // Totals since the group was created.
  Traffic traffic() const;

  struct State;
  explicit Group(std::shared_ptr<State> state);

 private:
  std::shared_ptr<State> state_;
};

}  // namespace shardsage
