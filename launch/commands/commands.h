// The program's subcommands. Each function registers one with `app`, and CLI11 runs it as a callback.
#pragma once

#include <shardsage/launch/commands/cli11.h>

#include <string>
#include <vector>

namespace shardsage {

inline constexpr int kMaxThreads = 1024;

// For a command that starts ranks: `invocation.status = launch(options, invocation.arguments, body)`.
struct Invocation {
  // The command line after the program's name.
  std::vector<std::string> arguments;
  int status = 0;
};

void add_info_command(CLI::App& app);
void add_partition_command(CLI::App& app);
void add_generate_command(CLI::App& app);
void add_demo_command(CLI::App& app, Invocation& invocation);
void add_train_command(CLI::App& app, Invocation& invocation);
void add_predict_command(CLI::App& app, Invocation& invocation);
void add_doctor_command(CLI::App& app, Invocation& invocation);
void add_completion_command(CLI::App& app);

}  // namespace shardsage
