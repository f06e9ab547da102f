#pragma once

#include <shardsage/base/temporary_path.h>

#include <optional>

namespace shardsage {

// The suffix of every lock file's name.
inline constexpr std::string_view kLockSuffix = ".shardsage.lock";

// An exclusive lock on a regular file, which NFS enforces across hosts; a lock on a directory is local to
// each client. The file exists only while the lock is held, or after its holder was killed.
class FileLock {
 public:
  // Fails if another process or FileLock holds the lock. `subject` is the protected path, for error messages.
  FileLock(const Path& path, const Path& subject);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  // False on a file system without lock support, where the job continues unlocked instead of failing.
  bool is_enforced() const { return enforced_; }

 private:
  int descriptor_ = -1;
  bool enforced_ = false;
  std::optional<TemporaryPath> file_;
};

}  // namespace shardsage
