#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/runtime/cgroup.h>
#include <shardsage/comm/runtime/cores.h>
#include <shardsage/launch/commands/doctor.h>
#include <shardsage/launch/version.h>

#include <algorithm>
#include <fstream>
#include <map>

namespace shardsage {
namespace {

// The count of each GPU model that NVIDIA's driver lists.
std::string describe_gpus() {
  std::map<std::string, int> counts;
  std::error_code no_driver;
  for (const auto& gpu : std::filesystem::directory_iterator("/proc/driver/nvidia/gpus", no_driver)) {
    std::ifstream information(gpu.path() / "information");
    std::string label;
    std::string model;
    std::getline(information >> label >> std::ws, model);
    ++counts[model];
  }
  std::vector<std::string> descriptions;
  descriptions.reserve(counts.size());
  for (const auto& [model, count] : counts) descriptions.push_back(fmt::format("{} x {}", count, model));
  return descriptions.empty() ? "none" : fmt::to_string(fmt::join(descriptions, ", "));
}

// The minimum time to send `byte_count` bytes from `source` to `destination` and a one-byte reply back. Both
// ranks must call it.
double measure_round_trip_seconds(const Group& group, int source, int destination, int64_t byte_count,
                                  int repeat_count) {
  const at::Tensor message = at::zeros({byte_count}, at::kByte);
  const at::Tensor reply = at::zeros({1}, at::kByte);
  double min_seconds = INFINITY;
  for (int i = 0; i < repeat_count; ++i) {
    const Stopwatch stopwatch;
    if (group.rank() == source) {
      group.send(message, destination);
      group.receive(reply, destination);
    } else {
      group.receive(message, source);
      group.send(reply, source);
    }
    min_seconds = std::min(min_seconds, stopwatch.seconds());
  }
  return min_seconds;
}

// Each rank measures the latency and bandwidth to the next rank, one link at a time, and returns its table
// columns.
std::string measure_link_to_next_rank(const Group& group) {
  constexpr int64_t kLargeMessageBytes = 16 << 20;
  std::string columns = fmt::format("{:>7}  {:>10}  {:>14}", "-", "-", "-");
  for (int source = 0; source < group.size() && group.size() > 1; ++source) {
    const int destination = (source + 1) % group.size();
    if (group.rank() == source || group.rank() == destination) {
      const double latency_seconds = measure_round_trip_seconds(group, source, destination, 1, 50);
      const double transfer_seconds =
          measure_round_trip_seconds(group, source, destination, kLargeMessageBytes, 3);
      if (group.rank() == source) {
        columns = fmt::format("{:>7}  {:>7.3f} ms  {:>7.2f} Gbit/s", destination, latency_seconds * 1e3,
                              8e-9 * kLargeMessageBytes / transfer_seconds);
      }
    }
    group.barrier();
  }
  return columns;
}

}  // namespace

void run_diagnostics(const Group& group) {
  size_t host_column_width = 4;
  for (const std::string& host : group.hosts()) host_column_width = std::max(host_column_width, host.size());
  const auto rows = group.all_gather(
      fmt::format("{:>4}  {:<{}}  {:>5}  {:>7}  {:>6.1f} GiB  {}  {}", group.rank(),
                  group.hosts()[group.rank()], host_column_width, count_usable_threads(), get_thread_count(),
                  0x1p-30 * read_memory_limit(), measure_link_to_next_rank(group), describe_gpus()));
  if (group.rank() != 0) return;
  fmt::print(
      "{}\n\nrank  {:<{}}  cores  threads      memory  to rank  round trip       bandwidth  GPUs\n{}\n\n{}\n",
      format_versions(), "host", host_column_width, fmt::join(rows, "\n"),
      group.size() == 1 ? "One rank started."
                        : fmt::format("All {} ranks started and reach each other.", group.size()));
}

}  // namespace shardsage
