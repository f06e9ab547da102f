// Files and directories that do not outlive the process.
#pragma once

#include <shardsage/base/file.h>

namespace shardsage {

// Removes its path recursively on destruction and in remove_temporary_paths().
class TemporaryPath {
 public:
  explicit TemporaryPath(Path path);
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

// A new directory inside `parent`.
class TemporaryDirectory : public TemporaryPath {
 public:
  explicit TemporaryDirectory(const Path& parent = std::filesystem::temp_directory_path());

  Path operator/(const Path& name) const { return path() / name; }
};

// A unique path in the parent directory of `target`: NAME.shardsage-RANDOM.partial
Path make_temporary_name(const Path& target);

bool is_temporary_name(const Path& path);

// Removes the make_temporary_name() paths that killed processes left in `directory`, for the targets whose
// names match the regular expression `target_pattern`. The caller must hold the lock that excludes their
// writers.
void remove_stale_temporaries(const Path& directory, const std::string& target_pattern);
// Removes the stale temporary paths of a single `target`, with the same locking requirement.
void remove_stale_temporaries(const Path& target);

// Runs `operation`, and blocks remove_temporary_paths() until it returns.
void run_with_cleanup_blocked(const std::function<void()>& operation);

// Removes every live TemporaryPath, for a process that is about to exit without unwinding. Any other thread
// that creates or destroys one afterwards blocks forever.
void remove_temporary_paths();

// Installs a handler for each of `signals` that is not ignored. It leads to remove_temporary_paths() and
// report(signal), and then terminates the process with that signal. Call it from main().
void remove_temporary_paths_on_signals(const std::vector<int>& signals, void (*report)(int signal));

}  // namespace shardsage
