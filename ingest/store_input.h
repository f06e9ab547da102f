#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/store/store.h>

#include <optional>

namespace shardsage {

// Opens `input.data` if it is a store, and returns nullopt otherwise. Throws Error if `input` sets an option
// that only applies when raw input files are read.
std::optional<Store> open_input_store(const InputOptions& input);

// Prints the notes, which describe how the input was interpreted, to standard error.
void print_notes(const std::vector<std::string>& notes);

}  // namespace shardsage
