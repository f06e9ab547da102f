#include <semaphore.h>
#include <shardsage/base/error.h>
#include <shardsage/base/temporary_path.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <mutex>
#include <random>
#include <set>
#include <thread>

namespace shardsage {
namespace {

constexpr std::string_view kTemporaryMarker = ".shardsage-";
constexpr std::string_view kTemporarySuffix = ".partial";

struct TemporaryRegistry {
  std::recursive_mutex mutex;
  std::multiset<Path> paths;
};

// Never destroyed: a signal may arrive during exit().
TemporaryRegistry& get_registry() {
  static auto* registry = new TemporaryRegistry;
  return *registry;
}

void remove_recursively(const Path& path) {
  // Another thread may still be creating files in a directory.
  constexpr int kMaxAttempts = 10;
  std::error_code error;
  for (int attempt = 0; attempt == 0 || (error && attempt < kMaxAttempts); ++attempt)
    std::filesystem::remove_all(path, error);
}

// Truncates the file name so that the complete temporary name fits in NAME_MAX.
std::string truncate_file_name(const Path& target) { return target.filename().string().substr(0, 200); }

sem_t signal_semaphore;
std::atomic<int> received_signal = 0;

}  // namespace

TemporaryPath::TemporaryPath(Path path) : path_(std::move(path)) {
  const std::scoped_lock lock(get_registry().mutex);
  get_registry().paths.insert(path_);
}

TemporaryPath::~TemporaryPath() {
  const std::scoped_lock lock(get_registry().mutex);
  remove_recursively(path_);
  get_registry().paths.extract(path_);
}

TemporaryDirectory::TemporaryDirectory(const Path& parent)
    : TemporaryPath(make_temporary_name(parent / "tmp")) {
  if (mkdir(path().c_str(), S_IRWXU) != 0) fail_with_errno("create a directory in", parent);
}

Path make_temporary_name(const Path& target) {
  std::random_device random;
  return target.parent_path() / fmt::format("{}{}{:08x}{:08x}{}", truncate_file_name(target),
                                            kTemporaryMarker, random(), random(), kTemporarySuffix);
}

bool is_temporary_name(const Path& path) {
  const std::string name = path.filename();
  return name.find(kTemporaryMarker) != name.npos && name.ends_with(kTemporarySuffix);
}

void remove_stale_temporaries(const Path& directory, const std::string& target_pattern) {
  const std::string pattern =
      fmt::format(R"(({})\{}[0-9a-f]{{16}}\{})", target_pattern, kTemporaryMarker, kTemporarySuffix);
  std::ranges::for_each(list_matching_files(directory, pattern), remove_recursively);
}

void remove_stale_temporaries(const Path& target) {
  std::string pattern;
  for (const unsigned char byte : truncate_file_name(target)) pattern += fmt::format(R"(\x{:02x})", byte);
  remove_stale_temporaries(target.parent_path(), pattern);
}

void run_with_cleanup_blocked(const std::function<void()>& operation) {
  const std::scoped_lock lock(get_registry().mutex);
  operation();
}

void remove_temporary_paths() {
  get_registry().mutex.lock();
  for (const Path& path : get_registry().paths) remove_recursively(path);
}

void remove_temporary_paths_on_signals(const std::vector<int>& signals, void (*report)(int signal)) {
  sem_init(&signal_semaphore, 0, 0);
  // A signal handler may not allocate or lock a mutex, so it only wakes this thread, which does the cleanup.
  std::thread([report] {
    sigset_t all_signals;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_BLOCK, &all_signals, nullptr);
    TEMP_FAILURE_RETRY(sem_wait(&signal_semaphore));
    remove_temporary_paths();
    report(received_signal);
    std::signal(received_signal, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &all_signals, nullptr);
    std::raise(received_signal);
  }).detach();

  struct sigaction action = {};
  action.sa_handler = [](int signal) {
    received_signal = signal;
    sem_post(&signal_semaphore);
  };
  action.sa_flags = SA_RESTART;
  for (const int signal : signals) {
    struct sigaction previous = {};
    sigaction(signal, nullptr, &previous);
    if (previous.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

}  // namespace shardsage
