#include <shardsage/base/error.h>
#include <shardsage/base/temporary_path.h>
#include <shardsage/comm/job.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/comm/runtime/hangup.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/version.h>

#include <cstring>

namespace shardsage {
namespace {

void add_commands(CLI::App& app, Invocation& invocation) {
  add_demo_command(app, invocation);
  add_train_command(app, invocation);
  add_predict_command(app, invocation);
  add_info_command(app);
  add_partition_command(app);
  add_generate_command(app);
  add_doctor_command(app, invocation);
  add_completion_command(app);
  // CLI11 treats an empty value, as from an unset shell variable, as the default or as zero.
  const CLI::Validator not_empty(
      [](const std::string& value) { return value.empty() ? "the value is empty" : ""; }, "");
  for (CLI::App* command : app.get_subcommands({})) {
    for (CLI::Option* option : command->get_options()) {
      if (option->get_expected_min() > 0) option->check(not_empty);
    }
  }
}

// For an unknown command, CLI11's own message says only that a subcommand is required.
std::string describe_parse_error(const CLI::ParseError& error, const CLI::App& app) {
  const auto subcommands = app.get_subcommands();
  if (!subcommands.empty())
    return fmt::format("{} (see `shardsage {} --help`)", error.what(), subcommands[0]->get_name());
  const auto unknown_arguments = app.remaining();
  if (unknown_arguments.empty()) return "a command is required (see `shardsage --help`)";
  return fmt::format("{:?} is not a command (see `shardsage --help`)", unknown_arguments.front());
}

// Rethrows inside a job, so that under mpirun the error is printed once and not by every rank.
int report_exception(const std::exception_ptr& failure) {
  return run_job([&](const Group&) { std::rethrow_exception(failure); });
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Trains graph neural networks on graphs that are too large for one machine.", "shardsage");
  app.require_subcommand(1);
  app.set_version_flag("--version", format_versions, "Print the versions of shardsage and its libraries");
  app.footer(R"(Examples:
  shardsage demo
  shardsage train --help)");
  app.get_formatter()->enable_footer_formatting(false);
  Invocation invocation{.arguments = {argv + 1, argv + argc}};
  add_commands(app, invocation);

  // Under mpirun, only rank 0 runs a single-process command, that is, one without a --ranks option.
  const bool is_rank_zero = detect_launch_info().value_or(LaunchInfo{}).rank == 0;
  app.parse_complete_callback([&] {
    if (is_started_by_launcher() || app.get_subcommands()[0]->get_option_no_throw("--ranks") != nullptr)
      return;
    if (!is_rank_zero) throw CLI::Success();
    leave_job();
  });
  try {
    app.parse(argc, argv);
    return invocation.status;
  } catch (const CLI::Success& request) {
    return is_rank_zero ? app.exit(request) : kSucceeded;
  } catch (const CLI::ParseError& error) {
    return report_exception(std::make_exception_ptr(Error(describe_parse_error(error, app))));
  } catch (...) {
    return report_exception(std::current_exception());
  }
}

// In a launched rank, the launcher reports the signal instead.
void report_signal(int signal) {
  if (!detect_launch_info())
    print_failure({fmt::format("stopped by signal {} ({})", signal, strsignal(signal))});
}

// Results go to standard output, so a command whose write there failed has not succeeded.
int flush_standard_output(int status) {
  if (status != kSucceeded || (std::fflush(stdout) == 0 && std::ferror(stdout) == 0)) return status;
  std::perror("shardsage: cannot write to standard output");
  return kFailed;
}

}  // namespace
}  // namespace shardsage

int main(int argc, char** argv) {
  shardsage::set_option_style(shardsage::OptionStyle::flag);
  std::vector signals{SIGINT, SIGTERM, SIGUSR1};
  if (!shardsage::is_sighup_ignored()) signals.push_back(SIGHUP);
  shardsage::remove_temporary_paths_on_signals(signals, shardsage::report_signal);
  return shardsage::flush_standard_output(shardsage::run_command_line(argc, argv));
}
