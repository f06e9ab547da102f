#include <fcntl.h>
#include <shardsage/base/error.h>
#include <shardsage/base/file_lock.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace shardsage {
namespace {

bool is_same_file(int descriptor, const Path& path) {
  struct stat descriptor_status{};
  struct stat path_status{};
  return fstat(descriptor, &descriptor_status) == 0 && stat(path.c_str(), &path_status) == 0 &&
         descriptor_status.st_ino == path_status.st_ino;
}

}  // namespace

FileLock::FileLock(const Path& path, const Path& subject) {
  while (true) {
    // NFS grants an exclusive lock only on a descriptor that is open for writing.
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor_ < 0) fail_with_errno("write", subject);
    enforced_ = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
    const bool is_contended = !enforced_ && errno == EWOULDBLOCK;
    // The previous holder may have removed the file between open() and flock().
    if (!is_contended && is_same_file(descriptor_, path)) break;
    close(descriptor_);
    require(!is_contended, "another process is writing {}", subject.string());
  }
  file_.emplace(path);
}

FileLock::~FileLock() {
  file_.reset();
  close(descriptor_);
}

}  // namespace shardsage
