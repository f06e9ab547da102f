#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/launch/commands/cli11.h>

namespace shardsage {

// Adds the positional argument DATA and the options for reading it. The current values of `options` are the
// defaults.
void add_input_options(CLI::App& command, InputOptions& options);
// Like add_input_options(), without DATA.
void add_input_flags(CLI::App& command, InputOptions& options);

}  // namespace shardsage
