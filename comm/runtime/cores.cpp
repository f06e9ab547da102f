#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <sched.h>
#include <shardsage/base/parallel.h>
#include <shardsage/comm/runtime/cgroup.h>
#include <shardsage/comm/runtime/cores.h>
#include <shardsage/comm/runtime/environment.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

namespace shardsage {
namespace {

// Empty if the file does not exist: the contents of /proc and /sys depend on the kernel.
std::string read_system_file(const Path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string read_process_file(pid_t process, const char* name) {
  return read_system_file(fmt::format("/proc/{}/{}", process, name));
}

cpu_set_t get_affinity(pid_t process) {
  cpu_set_t mask{};
  sched_getaffinity(process, sizeof mask, &mask);
  return mask;
}

Cores list_physical_cores(const cpu_set_t& mask) {
  Cores cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    int first_sibling = cpu;
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
        first_sibling;
    cores.insert(first_sibling);
  }
  return cores;
}

// The process id of the ancestor that is mpirun or its daemon on this host; 0 if there is none.
pid_t find_mpi_ancestor() {
  const std::set<std::string> names = {"mpirun", "mpiexec", "prterun", "prted", "orted"};
  for (pid_t process = getppid(); process > 0;) {
    if (names.contains(get_process_name(process))) return process;
    const std::string status = read_process_file(process, "status");
    const size_t field = status.find("PPid:");
    process = field == std::string::npos ? 0 : std::stoi(status.substr(field + 5));
  }
  return 0;
}

// Open MPI does not tell a rank whether its CPU binding is the default, so this searches mpirun's command
// line and environment for a binding option.
bool is_binding_requested(pid_t mpirun) {
  const std::string command = read_process_file(mpirun, "cmdline");
  const std::string variables = read_process_file(mpirun, "environ");
  const auto in_command = [&](const char* pattern) { return command.find(pattern) != std::string::npos; };
  const auto is_set = [&](const char* pattern) { return variables.find(pattern) != std::string::npos; };
  return std::ranges::any_of(std::array{"-bind-to", "binding_policy", "-cpu-set", "-cpu-list", "rankfile",
                                        ":PE=", ":pe=", "PE-LIST=", "pe-list=", "taskset", "numactl"},
                             in_command) ||
         std::ranges::any_of(std::array{"binding_policy=", "default_cpu_list="}, is_set);
}

// Gathers `value` from the ranks on this machine. The boot id identifies the machine, because containers have
// separate host names but share the cores.
template <class T>
std::vector<T> gather_on_machine(const Group& group, const T& value) {
  const std::string boot_id = read_system_file("/proc/sys/kernel/random/boot_id");
  const std::string machine_id = boot_id.empty() ? get_host_name() : boot_id;
  std::vector<T> values;
  for (const std::string& text : group.all_gather(nlohmann::json::array({machine_id, value}).dump())) {
    const auto entry = nlohmann::json::parse(text);
    if (entry[0] == machine_id) values.push_back(entry[1].get<T>());
  }
  return values;
}

// By default, Open MPI binds each rank to one core if there are at most two ranks, and to one NUMA node
// otherwise. If that would leave cores idle, this restores mpirun's own affinity mask.
void undo_default_binding(const Group& group, int thread_count) {
  const pid_t mpirun = detect_launch_info() ? find_mpi_ancestor() : 0;
  const auto binding_requests =
      group.all_gather(std::string(mpirun != 0 && is_binding_requested(mpirun) ? "yes" : ""));
  const size_t local_rank_count = gather_on_machine(group, 0).size();
  if (mpirun == 0 || std::ranges::count(binding_requests, "yes") > 0) return;
  const cpu_set_t mpirun_mask = get_affinity(mpirun);
  const size_t required_core_count =
      thread_count > 0 ? thread_count : list_physical_cores(mpirun_mask).size() / local_rank_count;
  const size_t bound_core_count = get_allowed_cores().size();
  if (bound_core_count == 1 || bound_core_count < required_core_count)
    sched_setaffinity(0, sizeof mpirun_mask, &mpirun_mask);
}

int clamp_to_cpu_quota(int thread_count, int64_t rank_count) {
  const auto quota = read_cpu_quota();
  return quota ? std::clamp(static_cast<int>(std::lround(*quota) / rank_count), 1, thread_count)
               : thread_count;
}

}  // namespace

Cores get_allowed_cores() { return list_physical_cores(get_affinity(0)); }

int compute_thread_count(const Cores& allowed_cores, const std::vector<Cores>& cores_by_local_rank) {
  constexpr double kRoundingTolerance = 1e-6;
  double core_count = kRoundingTolerance;
  for (const int core : allowed_cores) {
    core_count +=
        1.0 / std::ranges::count_if(cores_by_local_rank, [&](const Cores& c) { return c.contains(core); });
  }
  return std::max(1, static_cast<int>(core_count));
}

int count_usable_threads() {
  return clamp_to_cpu_quota(std::max<int>(1, std::ssize(get_allowed_cores())), 1);
}

void configure_threads(const Group& group, int thread_count) {
  if (thread_count <= 0) thread_count = get_integer_variable("OMP_NUM_THREADS").value_or(0);
  undo_default_binding(group, thread_count);
  const Cores allowed_cores = get_allowed_cores();
  const std::vector<Cores> cores_by_local_rank = gather_on_machine(group, allowed_cores);
  const int default_thread_count =
      clamp_to_cpu_quota(compute_thread_count(allowed_cores, cores_by_local_rank),
                         std::ranges::count(group.hosts(), get_host_name()));
  if (thread_count <= 0) thread_count = default_thread_count;
  // By default an idle thread of LLVM's and Intel's OpenMP spins for 200 ms, on a core that others need.
  const bool is_oversubscribed =
      thread_count > default_thread_count || cores_by_local_rank.size() > allowed_cores.size();
  if (std::getenv("OMP_WAIT_POLICY") == nullptr) setenv("KMP_BLOCKTIME", is_oversubscribed ? "0" : "1", 0);
  at::set_num_threads(thread_count);
  set_thread_count(thread_count);
}

}  // namespace shardsage
