#include <shardsage/base/error.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/process/ranks.h>

namespace shardsage {

bool is_cuda_device(const std::string& device) {
  require(device == "cpu" || device == "cuda", "--device must be cpu or cuda, not '{}'", device);
  return device == "cuda";
}

void add_launch_options(CLI::App& command, LaunchOptions& options) {
  constexpr double kMaxTimeoutSeconds = 7 * 24 * 3600;
  const std::string group = "Ranks";
  command.add_option("--ranks", options.ranks, "Processes to start [one, or one per host]")
      ->check(CLI::Range(1, kMaxRanks).description(""))
      ->type_name("N")
      ->group(group);
  auto* hosts =
      command.add_option("--hosts", options.hosts, "Hosts to start ranks on, each NAME or NAME:RANKS")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->type_name("A,B")
          ->group(group);
  command.add_option("--hostfile", options.hostfile, "A file of hosts, with lines `NAME [slots=RANKS]`")
      ->excludes(hosts)
      ->type_name("FILE")
      ->group(group);
  command
      .add_option_function<std::string>(
          "--device", [&](const std::string& device) { options.job.cuda = is_cuda_device(device); },
          "`cuda` assigns each rank a GPU of its host [cpu]")
      ->type_name("cpu|cuda")
      ->group(group);
  const std::map<std::string, Collectives> collectives{
      {"auto", Collectives::automatic}, {"nccl", Collectives::nccl}, {"mpi", Collectives::mpi}};
  command
      .add_option_function<std::string>(
          "--collectives",
          [&options, collectives](const std::string& name) {
            options.job.collectives = collectives.at(name);
          },
          "Back end for GPU collectives; `auto` is NCCL if it initializes, and otherwise MPI [auto]")
      ->check(CLI::IsMember(collectives).description(""))
      ->type_name("auto|nccl|mpi")
      ->group(group);
  command
      .add_option("--threads", options.job.threads,
                  "Threads per rank [the host's cores divided among its ranks]")
      ->check(CLI::Range(1, kMaxThreads).description(""))
      ->type_name("N")
      ->group(group);
  command
      .add_option("--timeout", options.job.timeout_seconds,
                  "Abort the job if a rank is unresponsive or unreachable for this long")
      ->check(CLI::Range(1.0, kMaxTimeoutSeconds).description(""))
      ->capture_default_str()
      ->type_name("SECONDS")
      ->group(group);
}

}  // namespace shardsage
