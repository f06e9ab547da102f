#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/base/file.h>
#include <shardsage/launch/process/slurm.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <sstream>

namespace shardsage {
namespace {

// Slurm cancels a job with SIGTERM, on which the daemon would kill its ranks at once. This script runs as the
// task instead, and signals the ranks. proctrack/cgroup signals only the task; the other plugins signal the
// daemon too, so it starts with the signals blocked where `env` can do that (coreutils 8.31).
constexpr const char* kDaemonScript =
    "signal_ranks() { for child in $(cat /proc/$1/task/*/children); do "
    "  if grep -qx prted /proc/$child/comm; then signal_ranks $child; else kill -USR1 $child; fi; done; }; "
    "block='env --block-signal=TERM,INT,USR1'; $block true 2>/dev/null || block=; "
    "$block \"$0\" \"$@\" & "
    "trap 'interrupted=1; signal_ranks $! 2>/dev/null' TERM INT USR1; "
    "while interrupted=; wait $!; status=$?; [ $interrupted ]; do :; done; "
    "exit $status";

// srun reads these as options. They describe one rank, but would apply to the daemon and so to all of its
// ranks.
constexpr std::array kPerTaskVariables = {
    "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK",   "SLURM_CPUS_PER_GPU",    "SLURM_EXACT",
    "SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND",       "SLURM_TRES_PER_TASK",   "SLURM_TRES_BIND",
    "SLURM_DISTRIBUTION",  "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES", "SLURMD_TRES_BIND"};

std::vector<std::string> split_list(const std::string& text, char separator) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, separator);) items.push_back(item);
  return items;
}

// Otherwise, as in a container without Slurm's commands, mpirun starts its daemons over ssh.
bool uses_srun(const Variables& variables) {
  const std::string component = get_variable(variables, "PRTE_MCA_plm");
  const auto has_srun = [](const std::string& directory) {
    return access((Path(directory) / "srun").c_str(), X_OK) == 0;
  };
  return (component.empty() || component == "slurm") &&
         std::ranges::any_of(split_list(get_variable(variables, "PATH"), ':'), has_srun);
}

// `gpus` is a list of [TYPE:]COUNT.
std::string multiply_gpu_counts(const std::string& gpus, int factor) {
  std::vector<std::string> items = split_list(gpus, ',');
  for (std::string& item : items) {
    const size_t count_offset = item.rfind(':') + 1;
    const long count = std::strtol(item.c_str() + count_offset, nullptr, 10);
    item = fmt::format("{}{}", item.substr(0, count_offset), count * factor);
  }
  return fmt::to_string(fmt::join(items, ","));
}

// sbatch and salloc export the option. srun exports only the binding that it implies.
std::string get_gpus_per_task(const Variables& variables) {
  if (variables.contains("SLURM_GPUS_PER_TASK")) return variables.at("SLURM_GPUS_PER_TASK");
  constexpr std::string_view kPrefix = "gpu:per_task:";
  const std::string binding = get_variable(variables, "SLURMD_TRES_BIND");
  return binding.starts_with(kPrefix) ? binding.substr(kPrefix.size()) : "";
}

// A step that requests no GPUs inherits the job's --gpus-per-task, and the daemon is one task.
void request_gpus_of_all_tasks(Variables& variables, const std::vector<int>& task_counts, bool on_all_nodes) {
  const std::string gpus_per_task = get_gpus_per_task(variables);
  if (gpus_per_task.empty()) return;
  const auto [min_tasks, max_tasks] = std::ranges::minmax(task_counts);
  // Per node where possible: with --overlap, Slurm 22.05 gives a step fewer GPUs than a requested total.
  if (min_tasks == max_tasks || !on_all_nodes) {
    variables["SLURM_GPUS_PER_NODE"] = multiply_gpu_counts(gpus_per_task, min_tasks);
    variables.erase("SLURM_GPUS");
  } else {
    variables["SLURM_GPUS"] =
        multiply_gpu_counts(gpus_per_task, std::reduce(task_counts.begin(), task_counts.end()));
  }
}

// mpirun would otherwise act as a client of the PMIx server of the step that it runs in.
void erase_pmix_client_variables(Variables& variables) {
  if (!variables.contains("PMIX_NAMESPACE")) return;
  std::erase_if(variables, [](const auto& variable) {
    const std::string& name = variable.first;
    return name.starts_with("PMIX_") && !name.starts_with("PMIX_MCA_") && !name.ends_with("_PREFIX");
  });
}

// In a step on one node of a larger job, SLURM_TASKS_PER_NODE is the step's but SLURM_NODELIST is the job's.
void restrict_to_this_node(Variables& variables) {
  const bool job_has_several_nodes =
      get_variable(variables, "SLURM_NODELIST").find_first_of(",[") != std::string::npos;
  const std::string node = get_variable(variables, "SLURMD_NODENAME");
  if (!job_has_several_nodes || node.empty()) return;
  variables["SLURM_NODELIST"] = node;
  variables["SLURM_JOB_NUM_NODES"] = "1";
  variables.emplace("PRTE_MCA_plm_slurm_args", "--nodelist=" + node);
}

// Open MPI splits the command at spaces, so the script uses tabs, which the shell also treats as separators.
std::string make_daemon_command() {
  std::string script = kDaemonScript;
  std::ranges::replace(script, ' ', '\t');
  return fmt::format("/bin/sh -c {} prted", script);
}

}  // namespace

// "2(x3),1" is three nodes with two tasks each, and one with one.
std::vector<int> get_slurm_task_counts(const Variables& variables) {
  if (!variables.contains("SLURM_JOBID")) return {};
  const std::string text = get_variable(variables, "SLURM_TASKS_PER_NODE");
  std::vector<int> counts;
  for (const std::string& item : split_list(text, ',')) {
    char* end = nullptr;
    const long task_count = std::strtol(item.c_str(), &end, 10);
    const long node_count = std::string_view(end).starts_with("(x") ? std::strtol(end + 2, nullptr, 10) : 1;
    require(task_count > 0 && node_count > 0,
            "SLURM_TASKS_PER_NODE is {:?}, not a list of task counts such as \"2(x3),1\"", text);
    counts.insert(counts.end(), node_count, static_cast<int>(task_count));
  }
  return counts;
}

std::vector<int> distribute_ranks(int rank_count, const std::vector<int>& task_counts) {
  std::vector<int> rank_counts(task_counts.size());
  const int max_tasks = std::ranges::max(task_counts);
  // Round robin over the nodes that have a free task. Once none has, all tasks are free again.
  for (int round = 0; rank_count > 0; round = (round + 1) % max_tasks) {
    for (size_t node = 0; node < task_counts.size() && rank_count > 0; ++node) {
      if (task_counts[node] <= round) continue;
      ++rank_counts[node];
      --rank_count;
    }
  }
  return rank_counts;
}

void configure_for_slurm(Variables& variables, int rank_count) {
  const std::vector<int> task_counts = get_slurm_task_counts(variables);
  if (task_counts.empty()) return;
  // mpirun fills each node's slots before it uses the next node.
  if (rank_count > 0)
    variables["SLURM_TASKS_PER_NODE"] =
        fmt::to_string(fmt::join(distribute_ranks(rank_count, task_counts), ","));
  if (rank_count > 0 && task_counts.size() == 1) restrict_to_this_node(variables);
  erase_pmix_client_variables(variables);
  if (!uses_srun(variables)) return;

  const bool in_step = variables.contains("SLURM_STEP_ID");
  // The enclosing step, such as that of `srun --pty`, holds the resources that the daemons' step needs.
  if (in_step) variables["SLURM_OVERLAP"] = "1";
  // Ranks that mpirun forks itself have the CPUs and GPUs of its task, and a step on only some of the nodes
  // cannot inherit the job's --gpus. So this node gets a daemon like the others.
  if (task_counts.size() > 1 || (in_step && task_counts[0] > 1))
    variables.emplace("PRTE_MCA_ras_base_launch_orted_on_hn", "1");
  request_gpus_of_all_tasks(variables, task_counts, /*on_all_nodes=*/rank_count > 0);
  for (const char* name : kPerTaskVariables) variables.erase(name);
  // After `sbatch --export`, srun would not give the daemon its PATH.
  variables["SLURM_EXPORT_ENV"] = variables["SRUN_EXPORT_ENV"] = "ALL";
  variables.emplace("PRTE_MCA_prte_launch_agent", make_daemon_command());
}

}  // namespace shardsage
