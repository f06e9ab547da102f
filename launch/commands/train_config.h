// Merges the options of `train`, in increasing precedence: the resumed run, --config, and the command line.
#pragma once

#include <shardsage/launch/commands/cli11.h>
#include <shardsage/launch/process/ranks.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

struct TrainCommand {
  TrainOptions options;
  LaunchOptions launch;
  Path config;
  bool dry_run = false;
  // Notes to print if a resumed run cannot keep its device or its hosts.
  std::vector<std::string> resume_notes;
};

// Completes and validates the options that `command` has parsed into `train`. Only rank 0's options are used,
// so other ranks need no access to the configuration files.
void apply_configs(CLI::App& command, TrainCommand& train);

}  // namespace shardsage
