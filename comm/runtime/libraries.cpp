#include <link.h>
#include <shardsage/base/error.h>
#include <shardsage/base/file.h>
#include <shardsage/base/json_fields.h>
#include <shardsage/comm/runtime/libraries.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

namespace shardsage {

SHARDSAGE_DEFINE_JSON(LoadedLibrary, {
  field("path", record.path);
  field("fingerprint", record.fingerprint);
})

namespace {

// The file's size and a hash of its first page, which has the size of every segment and the build id, if
// there is one (conda-forge's libraries have none). Hashing whole files would read a gigabyte on every rank.
std::string compute_fingerprint(const Path& path) {
  std::string first_page(4096, '\0');
  std::ifstream(path, std::ios::binary).read(first_page.data(), std::ssize(first_page));
  std::error_code ignored_error;
  return fmt::format("{}:{:x}", file_size(path, ignored_error), std::hash<std::string>()(first_page));
}

bool has_any_prefix(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

// These determine results and wire protocols, wherever they are installed.
bool is_core_library(std::string_view name) {
  return has_any_prefix(name, {"libtorch", "libc10", "libnccl"}) || name == "libmpi";
}

bool is_driver_library(std::string_view name) { return name == "libcuda" || name.starts_with("libnvidia-"); }

bool is_system_library(const LoadedLibrary& library) {
  return has_any_prefix(library.path, {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"});
}

std::string describe_library(const LoadedLibraries& libraries, const std::string& name) {
  return libraries.contains(name) ? libraries.at(name).path : "none";
}

}  // namespace

LoadedLibraries list_loaded_libraries() {
  std::vector<Path> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* output) {
        static_cast<std::vector<Path>*>(output)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  LoadedLibraries libraries;
  for (const Path& path : paths) {
    // The program itself and the vDSO have no path.
    if (!path.has_parent_path()) continue;
    const std::string name = path.filename();
    libraries.try_emplace(name.substr(0, name.find(".so")), path.lexically_normal(),
                          compute_fingerprint(path));
  }
  return libraries;
}

std::optional<std::string> find_library_mismatch(const LoadedLibraries& first,
                                                 const LoadedLibraries& second) {
  LoadedLibraries all_libraries = first;
  all_libraries.insert(second.begin(), second.end());
  std::optional<std::string> mismatch;
  for (const auto& [name, library] : all_libraries) {
    const bool in_both = first.contains(name) && second.contains(name);
    if (in_both && library.fingerprint == second.at(name).fingerprint) continue;
    if (is_core_library(name)) return name;
    if (!in_both || is_driver_library(name)) continue;
    if (!is_system_library(library) || !is_system_library(second.at(name)))
      mismatch = mismatch.value_or(name);
  }
  return mismatch;
}

void check_libraries(const Group& group, const LoadedLibraries& libraries) {
  // A path need not be UTF-8, which JSON's text form requires.
  std::string encoded;
  nlohmann::json::to_cbor(libraries, encoded);
  const auto expected = nlohmann::json::from_cbor(group.broadcast(encoded)).get<LoadedLibraries>();
  std::string message;
  if (const auto name = find_library_mismatch(expected, libraries)) {
    message = fmt::format(
        "rank {} on {} has loaded another build of {} ({}) than rank 0 on {} ({}); install the same "
        "libraries on every host, and if you run mpirun yourself, pass it `-x "
        "LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH\"`",
        group.rank(), group.hosts()[group.rank()], *name, describe_library(libraries, *name),
        group.hosts()[0], describe_library(expected, *name));
  }
  for (const std::string& error : group.all_gather(message)) require(error.empty(), "{}", error);
}

}  // namespace shardsage
