#include <fcntl.h>
#include <shardsage/base/error.h>
#include <shardsage/base/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <regex>
#include <system_error>

namespace shardsage {

void fail_with_errno(std::string_view action, const Path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.string(), cause);
}

File::File(const Path& path, int flags, std::string_view action, const Path& display_path)
    : path_(display_path.empty() ? path : display_path),
      descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_with_errno(action, path_);
}

File File::open(const Path& path) { return {path, O_RDONLY, "open"}; }

File File::create(const Path& path, const Path& display_path) {
  return {path, O_RDWR | O_CREAT | O_EXCL, "create", display_path};
}

File File::open_for_update(const Path& path) { return {path, O_RDWR, "open"}; }

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

int64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_with_errno("stat", path_);
  return status.st_size;
}

void File::read(int64_t offset, std::span<std::byte> out) const {
  const int64_t end = offset + std::ssize(out);
  while (!out.empty()) {
    const ssize_t bytes_read =
        TEMP_FAILURE_RETRY(pread(descriptor_, out.data(), out.size(), end - std::ssize(out)));
    if (bytes_read < 0) fail_with_errno("read", path_);
    if (bytes_read == 0) fail("{} is truncated: it has {} bytes and needs {}", path_.string(), size(), end);
    out = out.subspan(bytes_read);
  }
}

void File::write(int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t bytes_written = TEMP_FAILURE_RETRY(pwrite(descriptor_, bytes.data(), bytes.size(), offset));
    if (bytes_written < 0) fail_with_errno("write", path_);
    bytes = bytes.subspan(bytes_written);
    offset += bytes_written;
  }
}

void File::start_writeback(int64_t offset, int64_t bytes) const {
  sync_file_range(descriptor_, offset, bytes, SYNC_FILE_RANGE_WRITE);
}

void File::sync() const {
  if (fsync(descriptor_) != 0) fail_with_errno("write", path_);
}

void File::close() {
  sync();
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_with_errno("write", path_);
}

std::vector<Path> list_matching_files(const Path& directory, const std::string& pattern) {
  const std::regex expression(pattern);
  std::vector<Path> paths;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    if (std::regex_match(entry.path().filename().string(), expression)) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::string read_text(const Path& path) {
  const File file = File::open(path);
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace shardsage
