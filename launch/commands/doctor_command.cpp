#include <shardsage/comm/runtime/environment.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/commands/doctor.h>
#include <shardsage/launch/process/ranks.h>
#include <shardsage/launch/process/slurm.h>

#include <algorithm>

namespace shardsage {

void add_doctor_command(CLI::App& app, Invocation& invocation) {
  auto* command =
      app.add_subcommand("doctor", "Check that ranks start and reach each other, and measure the links");
  command->footer(
      "Examples:\n"
      "  shardsage doctor\n"
      "  shardsage doctor --hosts node1,node2\n"
      "  srun --mpi=pmix shardsage doctor");
  const auto options = std::make_shared<LaunchOptions>();
  add_launch_options(*command, *options);
  command->get_option("--ranks")->description("Processes to start [two, or one per host]");
  command->callback([options, &invocation] {
    if (options->ranks == 0 && !options->has_hosts() && !detect_launch_info())
      options->ranks = std::max<int>(2, std::ssize(get_slurm_task_counts(copy_environment())));
    invocation.status = launch(*options, invocation.arguments, run_diagnostics);
  });
}

}  // namespace shardsage
