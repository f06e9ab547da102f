#include <dlfcn.h>
#include <fmt/format.h>
#include <mpi.h>
#include <shardsage/comm/runtime/environment.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace shardsage {
namespace {

void set_default_variable(const char* name, const char* value) { setenv(name, value, /*overwrite=*/0); }

// Open MPI maps a sparse file in /dev/shm for each rank, and crashes with SIGBUS if the file system fills up
// when the pages are touched.
bool is_shared_memory_insufficient(int rank_count) {
  constexpr uintmax_t kBytesPerRank = 20 << 20;
  std::error_code error;
  const auto space = std::filesystem::space("/dev/shm", error);
  return error || space.available < kBytesPerRank * rank_count;
}

}  // namespace

std::optional<int> get_integer_variable(const char* name) {
  const char* text = std::getenv(name);
  int value = 0;
  if (text == nullptr || std::from_chars(text, text + std::strlen(text), value).ec != std::errc()) return {};
  return value;
}

std::string get_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

std::string get_process_name(pid_t process) {
  std::string name;
  std::getline(std::ifstream(fmt::format("/proc/{}/comm", process)), name);
  return name;
}

bool is_started_by_launcher() { return std::getenv(kLauncherVariable) != nullptr; }

void print_failure(const Failure& failure) {
  const std::string prefix =
      is_started_by_launcher() ? fmt::format("{}{} ", kFailurePrefix, failure.status) : "";
  std::fflush(stdout);
  std::fputs(fmt::format("{}shardsage: {}\n", prefix, failure.cause).c_str(), stderr);
}

std::string_view get_program_version() { return "shardsage " SHARDSAGE_VERSION; }

std::string get_mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return version.substr(0, version.find_first_of(",\n"));
}

// Prefers the mpirun in the loaded MPI library's prefix, because the installation may have moved since the
// build.
Path get_mpirun_path() {
  Dl_info library{};
  if (dladdr(dlsym(RTLD_DEFAULT, "MPI_Init"), &library) != 0) {
    Path candidate = std::filesystem::canonical(library.dli_fname).parent_path().parent_path() / "bin/mpirun";
    if (exists(candidate)) return candidate;
  }
  return SHARDSAGE_MPIRUN;
}

void configure_mpi(const LaunchInfo& launch_info) {
  // Channel implements its own backoff.
  set_default_variable("OMPI_MCA_mpi_yield_when_idle", "0");
  // A rank aborts when a peer's socket closes. The delay lets mpirun report the rank that failed first.
  set_default_variable("OMPI_MCA_opal_abort_delay", "2");
  // Connect eagerly, so that a broken transport fails NCCL's initialization, when Collectives::automatic can
  // still fall back to MPI.
  set_default_variable("NCCL_RUNTIME_CONNECT", "0");
  if (launch_info.local_world_size == launch_info.world_size) {
    // Probing for networks would triple the startup time.
    set_default_variable("OMPI_MCA_pml", "ob1");
    set_default_variable("OMPI_MCA_btl", "sm,self");
  }
  if (is_shared_memory_insufficient(launch_info.local_world_size > 0 ? launch_info.local_world_size
                                                                     : launch_info.world_size)) {
    const char* session_directory = std::getenv("PMIX_SERVER_TMPDIR");
    set_default_variable("OMPI_MCA_btl_sm_backing_directory",
                         session_directory != nullptr ? session_directory : "/tmp");
  }
}

}  // namespace shardsage
