#include <shardsage/base/error.h>
#include <shardsage/io/bytes.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace shardsage::ingest {
namespace {

namespace fs = std::filesystem;

ByteSource make_random_access_source(std::string name, int64_t size, const ReadAt& read_at) {
  const auto open = [=] {
    return [=, offset = int64_t{0}](std::span<char> out) mutable {
      out = out.first(std::min(std::ssize(out), size - offset));
      read_at(offset, std::as_writable_bytes(out));
      offset += std::ssize(out);
      return out.size();
    };
  };
  return {.name = std::move(name), .size = size, .open = open, .read_at = read_at};
}

File create_unlinked_file() {
  std::string name = fs::temp_directory_path() / "shardsage-XXXXXX";
  const int descriptor = mkstemp(name.data());
  require(descriptor >= 0, "cannot create {}; set TMPDIR to a directory with enough free space for the input",
          name);
  close(descriptor);
  File file = File::open_for_update(name);
  unlink(name.c_str());
  return file;
}

// The depth is limited to that of the deepest layout: OGB's raw/relations/NAME/edge.csv.gz inside one
// top-level directory.
void list_files(const Path& root, const Path& subdirectory, int depth, InputDirectory::Files& files) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(root / subdirectory, error)) {
    const Path relative = subdirectory / entry.path().filename();
    if (relative.filename().string().starts_with('.')) continue;
    if (!entry.is_directory(error)) {
      files.emplace(relative, [path = entry.path()] { return open_file_source(path); });
    } else if (depth < 4) {
      list_files(root, relative, depth + 1, files);
    }
  }
}

}  // namespace

ByteSource open_file_source(const Path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  require(!fs::exists(status) || fs::is_regular_file(status), "{} is not a regular file", path.string());
  const auto file = std::make_shared<File>(File::open(path));
  return make_random_access_source(
      path, file->size(), [file](int64_t offset, std::span<std::byte> out) { file->read(offset, out); });
}

ByteSource make_memory_source(std::string name, std::string bytes) {
  const auto contents = std::make_shared<std::string>(std::move(bytes));
  return make_random_access_source(
      std::move(name), std::ssize(*contents), [contents](int64_t offset, std::span<std::byte> out) {
        std::ranges::copy(std::as_bytes(std::span(*contents)).subspan(offset, out.size()), out.begin());
      });
}

std::string read_prefix(const ByteSource& source, size_t count) {
  std::string prefix(count, '\0');
  prefix.resize(source.open()(prefix));
  return prefix;
}

std::string read_all(const ByteSource& source, int64_t max_bytes) {
  std::string contents;
  const ByteReader reader = source.open();
  std::vector<char> buffer(1 << 16);
  while (const size_t bytes_read = reader(buffer)) {
    contents.append(buffer.data(), bytes_read);
    require(std::ssize(contents) <= max_bytes, "{} is longer than the limit of {} bytes", source.name,
            max_bytes);
  }
  return contents;
}

ByteSource make_seekable(const ByteSource& source) {
  if (source.read_at) return source;
  const auto spool = std::make_shared<Spool>();
  const ByteReader reader = source.open();
  std::vector<char> buffer(1 << 18);
  while (const size_t bytes_read = reader(buffer))
    spool->append(std::as_bytes(std::span(buffer).first(bytes_read)));
  require(spool->size() >= source.size, "{} is truncated: it has {} bytes, expected {}", source.name,
          spool->size(), source.size);
  return make_spool_source(source.name, spool);
}

ByteSource make_spool_source(std::string name, std::shared_ptr<const Spool> spool) {
  const int64_t size = spool->size();
  return make_random_access_source(
      std::move(name), size,
      [spool = std::move(spool)](int64_t offset, std::span<std::byte> out) { spool->read(offset, out); });
}

void Spool::append(std::span<const std::byte> bytes) {
  constexpr size_t kMaxMemoryBytes = 16 << 20;
  if (!file_ && buffer_.size() + bytes.size() <= kMaxMemoryBytes) {
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
    return;
  }
  if (!file_) {
    file_ = create_unlinked_file();
    file_->write(0, buffer_);
    spilled_bytes_ = std::ssize(std::exchange(buffer_, {}));
  }
  file_->write(spilled_bytes_, bytes);
  spilled_bytes_ += std::ssize(bytes);
}

void Spool::read(int64_t offset, std::span<std::byte> out) const {
  if (file_) {
    file_->read(offset, out);
  } else {
    std::ranges::copy(std::span(buffer_).subspan(offset, out.size()), out.begin());
  }
}

InputDirectory InputDirectory::from_path(const Path& path) {
  require(access(path.c_str(), R_OK | X_OK) == 0, "cannot list {}: permission denied", path.string());
  Files files;
  list_files(path, "", 0, files);
  return {path, std::move(files)};
}

std::vector<std::string> InputDirectory::list_paths() const {
  std::vector<std::string> paths;
  paths.reserve(files_.size());
  for (const auto& [path, open] : files_) paths.push_back(path);
  return paths;
}

ByteSource InputDirectory::open_file(std::string_view path) const {
  require(has_file(path), "{} has no {}", name_, path);
  return files_.find(path)->second();
}

std::optional<ByteSource> InputDirectory::find_file(std::initializer_list<std::string_view> paths) const {
  for (const std::string_view path : paths) {
    if (has_file(path)) return open_file(path);
  }
  return std::nullopt;
}

InputDirectory InputDirectory::strip_root_directory() const {
  if (files_.empty()) return *this;
  const std::string& first_path = files_.begin()->first;
  const std::string root_prefix = first_path.substr(0, first_path.find('/') + 1);
  if (root_prefix.empty() || root_prefix == "raw/" || !files_.rbegin()->first.starts_with(root_prefix))
    return *this;
  Files stripped_files;
  for (const auto& [path, open] : files_) stripped_files.emplace(path.substr(root_prefix.size()), open);
  return {name_ + "/" + root_prefix.substr(0, root_prefix.size() - 1), std::move(stripped_files)};
}

}  // namespace shardsage::ingest
