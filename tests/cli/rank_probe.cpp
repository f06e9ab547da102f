// A job that injects the requested fault, for the tests of launching and failure handling.
#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>
#include <dlfcn.h>
#include <fmt/ranges.h>
#include <mpi.h>
#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/runtime/cores.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/launch/process/ranks.h>
#include <shardsage/launch/process/variables.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "simulated/device.h"

namespace shardsage {
namespace {

using namespace std::chrono_literals;
using Arguments = std::vector<std::string>;

void print_from_all_ranks(const Group& group, const std::string& text) {
  const auto lines = group.all_gather(text);
  if (group.rank() == 0) fmt::print("{}\n", fmt::join(lines, "\n"));
  std::fflush(stdout);
}

bool is_last_rank(const Group& group) { return group.rank() == group.size() - 1; }

void print_host_and_threads(const Group& group) {
  const at::Tensor ones = at::ones({1 << 20}, at::kInt);
  group.all_reduce(ones);
  require(ones.eq(group.size()).all().item<bool>(), "all_reduce of ones did not return the rank count");
  require(at::get_num_threads() == get_thread_count(), "LibTorch and OpenMP have different thread counts");
  print_from_all_ranks(group, fmt::format("{} {} {}", group.hosts()[group.rank()], get_thread_count(),
                                          get_allowed_cores().size()));
}

// One line of JSON for each rank.
void print_environment(const Group& group) {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, "XXH_versionNumber"), &library);
  const nlohmann::json description = {{"host", get_host_name()},
                                      {"core_count", get_allowed_cores().size()},
                                      {"xxhash", library.dli_fname != nullptr ? library.dli_fname : ""},
                                      {"variables", copy_environment()}};
  print_from_all_ranks(group, description.dump());
}

// Prints the fraction of a core that each rank uses while the other ranks wait for rank 0.
void wait_for_rank_zero(const Group& group) {
  parallel_tasks(64, [](int64_t) {});
  const Stopwatch stopwatch;
  const std::clock_t start = std::clock();
  if (group.rank() == 0) std::this_thread::sleep_for(2500ms);
  group.barrier();
  print_from_all_ranks(group, fmt::format("{}", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC /
                                                    stopwatch.seconds()));
}

// For the MPI wrappers below. The watchdog's messages are the only ones with a blocking receive.
std::atomic<bool> reports_messages = false;
std::atomic<bool> delays_messages = false;
std::atomic<int> received_count = 0;
std::mutex send_counts_mutex;
std::map<MPI_Comm, int> send_counts;
std::atomic<MPI_Comm> watchdog_communicator = MPI_COMM_NULL;

// Ends with heartbeats in flight, as on a slow link. Each rank then prints its counts in MPI_Finalize.
void delay_heartbeats(const Group& group) {
  reports_messages = delays_messages = true;
  std::this_thread::sleep_for(800ms);
  group.barrier();
  delays_messages = false;
}

// Runs until a stop signal arrives, then takes longer to shut down than mpirun would allow.
void run_until_stopped(const Group& group) {
  const StopSignals signals;
  print_from_all_ranks(group, "working");
  const at::Tensor stop = at::ones({1}, at::kInt);
  do {
    std::this_thread::sleep_for(10ms);
    group.all_reduce(stop.fill_(signals.received()), ReduceOp::max);
  } while (stop.item<int>() == 0);
  std::this_thread::sleep_for(
      std::chrono::milliseconds(get_integer_variable("PROBE_SAVE_MS").value_or(1200)));
  print_from_all_ranks(group, "saved");
  fail("stopped on request");
}

void throw_on_last_rank(const Group& group) {
  require(!is_last_rank(group), "the last rank gave up");
  group.barrier();
}

// One all-reduce on the simulated device, which the last rank joins three seconds late.
void reduce_over_link(test::simulated::LinkFault fault, const Group& group) {
  c10::register_privateuse1_backend("simulated");
  const std::shared_ptr<GpuLink> link = test::simulated::make_link(group, fault);
  watch_gpu_link(link);
  const at::Tensor sum = at::ones({1}).to(test::simulated::kDevice);
  if (is_last_rank(group)) std::this_thread::sleep_for(3s);
  link->all_reduce(sum);
  print_from_all_ranks(group, "enqueued");
  print_from_all_ranks(group, fmt::format("{}", sum.item<float>()));
}

const std::map<std::string, std::function<void(const Group&)>> kActions = {
    {"describe", print_host_and_threads},
    {"environment", print_environment},
    {"delay-heartbeats", delay_heartbeats},
    {"wait", wait_for_rank_zero},
    {"work", run_until_stopped},
    {"link", std::bind_front(reduce_over_link, test::simulated::LinkFault::none)},
    {"stalled-link", std::bind_front(reduce_over_link, test::simulated::LinkFault::stall)},
    {"blocked-driver", std::bind_front(reduce_over_link, test::simulated::LinkFault::blocked_driver)},
    {"failing-link", std::bind_front(reduce_over_link, test::simulated::LinkFault::async_error)},
    {"refuse", [](const Group&) { fail("the input is bad"); }},
    {"throw-with-launch-id",
     [](const Group& group) {
       const StopSignals stop_signals;
       print_from_all_ranks(group, get_variable(copy_environment(), kLaunchIdVariable));
       throw_on_last_rank(group);
     }},
    {"throw",
     [](const Group& group) {
       const StopSignals stop_signals;
       throw_on_last_rank(group);
     }},
};

LaunchOptions parse_launch_options(const Arguments& arguments) {
  LaunchOptions options;
  for (size_t i = 1; i + 1 < arguments.size(); ++i) {
    std::istringstream value(arguments[i + 1]);
    if (arguments[i] == "--ranks") value >> options.ranks;
    if (arguments[i] == "--restarts") value >> options.restarts;
    if (arguments[i] == "--threads") value >> options.job.threads;
    if (arguments[i] == "--timeout") value >> options.job.timeout_seconds;
    if (arguments[i] != "--hosts") continue;
    for (std::string host; std::getline(value, host, ',');) options.hosts.push_back(host);
  }
  return options;
}

}  // namespace
}  // namespace shardsage

// MPI's profiling interface: these definitions replace the library's.
int MPI_Isend(const void* bytes, int count, MPI_Datatype type, int destination, int tag, MPI_Comm comm,
              MPI_Request* request) {
  const std::scoped_lock lock(shardsage::send_counts_mutex);
  ++shardsage::send_counts[comm];
  return PMPI_Isend(bytes, count, type, destination, tag, comm, request);
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int* found, MPI_Status* status) {
  shardsage::watchdog_communicator = comm;
  *found = 0;
  return shardsage::delays_messages ? MPI_SUCCESS : PMPI_Iprobe(source, tag, comm, found, status);
}

int MPI_Recv(void* bytes, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status* status) {
  ++shardsage::received_count;
  return PMPI_Recv(bytes, count, type, source, tag, comm, status);
}

int MPI_Finalize() {
  using namespace shardsage;
  if (reports_messages) fmt::println("{} {}", send_counts[watchdog_communicator], received_count.load());
  return PMPI_Finalize();
}

int main(int argc, char** argv) {
  using namespace shardsage;
  set_option_style(OptionStyle::flag);
  const Arguments arguments(argv + 1, argv + argc);
  return launch(parse_launch_options(arguments), arguments, [&](const Group& group) {
    if (std::ranges::count(arguments, "--overwrite") > 0) print_from_all_ranks(group, "overwriting");
    kActions.at(arguments.at(0))(group);
  });
}
