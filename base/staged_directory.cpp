#include <fcntl.h>
#include <shardsage/base/error.h>
#include <shardsage/base/staged_directory.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace shardsage {
namespace {

namespace fs = std::filesystem;

// False for a mount point and for the current directory.
bool is_replaceable_by_rename(const Path& directory) {
  struct stat directory_status{};
  struct stat parent_status{};
  if (stat(directory.c_str(), &directory_status) != 0 ||
      stat(directory.parent_path().c_str(), &parent_status) != 0)
    return true;
  return directory_status.st_dev == parent_status.st_dev && !fs::equivalent(directory, ".");
}

// Creates the parent directory and returns the canonical path, without symbolic links or a trailing slash, so
// that the lock file and the staging directory are siblings of the real directory.
Path prepare_target(const Path& directory) {
  std::error_code error;
  Path path = fs::weakly_canonical(fs::absolute(directory, error), error);
  if (!path.has_filename()) path = path.parent_path();
  if (!error) fs::create_directories(path.parent_path(), error);
  require(!error, "cannot create {}: {}", directory.string(), error.message());
  return path;
}

// renameat2(RENAME_EXCHANGE), which glibc before 2.28 does not declare.
bool exchange_paths(const Path& a, const Path& b) {
  constexpr unsigned kRenameExchange = 2;
  return syscall(SYS_renameat2, AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), kRenameExchange) == 0;
}

void rename_directory(const Path& source, const Path& destination) {
  std::error_code error;
  fs::rename(source, destination, error);
  require(!error, "cannot rename {} to {}: {}", source.string(), destination.string(), error.message());
}

}  // namespace

bool is_occupied(const Path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !(fs::is_directory(path, ignored) && fs::is_empty(path, ignored));
}

StagedDirectory::StagedDirectory(const Path& target, std::vector<Path> file_names, IfExists if_exists)
    : target_(prepare_target(target)),
      file_names_(std::move(file_names)),
      if_exists_(if_exists),
      lock_(target_.parent_path() / fmt::format(".{}{}", target_.filename().string(), kLockSuffix), target_),
      staging_(make_temporary_name(target_)) {
  check_target();
  require(is_replaceable_by_rename(target_),
          "{} is the current directory or a mount point: name a new directory inside it", target_.string());
  if (lock_.is_enforced()) remove_stale_temporaries(target_);
  if (mkdir(path().c_str(), 0777) != 0) fail_with_errno("create", target_);
}

void StagedDirectory::check_target() const {
  if (!is_occupied(target_)) return;
  require(if_exists_ == IfExists::replace && is_directory(target_), "{} already exists", target_.string());
  for (const fs::directory_entry& entry : fs::directory_iterator(target_)) {
    require(std::ranges::count(file_names_, entry.path().filename()) > 0 && !entry.is_directory(),
            "will not replace {}: it contains {}, which shardsage did not write there", target_.string(),
            entry.path().filename().string());
  }
}

void StagedDirectory::commit() {
  sync_directory(path());
  run_with_cleanup_blocked([&] {
    check_target();
    if (is_occupied(target_)) return replace_target();
    rename_directory(path(), target_);
  });
  sync_directory(target_.parent_path());
}

// After the exchange the old files are at the staging path, and ~TemporaryPath() removes them.
void StagedDirectory::replace_target() {
  if (exchange_paths(path(), target_)) return;
  // NFS does not support RENAME_EXCHANGE. Keep the old directory intact as a backup until the new one has
  // been renamed.
  std::string backup = target_.string() + ".old-XXXXXX";
  if (mkdtemp(backup.data()) == nullptr) fail_with_errno("create a backup directory for", target_);
  try {
    rename_directory(target_, backup);
    rename_directory(path(), target_);
  } catch (const Error&) {
    if (is_occupied(backup)) rename_directory(backup, target_);
    rmdir(backup.c_str());
    throw;
  }
  rename_directory(backup, path());
}

}  // namespace shardsage
