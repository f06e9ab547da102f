// Checks that all ranks have loaded the same builds of their shared libraries.
#pragma once

#include <shardsage/comm/group.h>

#include <map>
#include <optional>
#include <string>

namespace shardsage {

struct LoadedLibrary {
  std::string path;
  // Equal for two copies of one build.
  std::string fingerprint;
};

// Keyed by the file name up to ".so", so that two versions of a library have the same key.
using LoadedLibraries = std::map<std::string, LoadedLibrary>;

// Call it before MPI_Init, which loads plugins that depend on the host's hardware.
LoadedLibraries list_loaded_libraries();

// Returns the key of a library that must match between `first` and `second` but does not. Libraries of the
// operating system and of the GPU driver may differ.
std::optional<std::string> find_library_mismatch(const LoadedLibraries& first, const LoadedLibraries& second);

// Collective. Throws on every rank if the `libraries` of any rank do not match rank 0's.
void check_libraries(const Group& group, const LoadedLibraries& libraries);

}  // namespace shardsage
