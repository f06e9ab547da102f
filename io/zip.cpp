#include <shardsage/base/error.h>
#include <shardsage/io/zip.h>
#include <zip.h>

#include <cstring>

namespace shardsage::ingest {
namespace {

class ZipArchive {
 public:
  explicit ZipArchive(const ByteSource& source)
      : name_(source.name), size_(source.size), read_at_(source.read_at) {
    zip_error_init(&error_);
    zip_source_t* zip_source = zip_source_function_create(handle_source_command, this, &error_);
    if (zip_source != nullptr) zip_ = zip_open_from_source(zip_source, ZIP_RDONLY, &error_);
    if (zip_ != nullptr) return;
    zip_source_free(zip_source);
    const std::string cause = zip_error_strerror(&error_);
    zip_error_fini(&error_);
    fail("{} is corrupt, truncated or not a zip archive: {}", name_, cause);
  }
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;
  ~ZipArchive() {
    zip_discard(zip_);
    zip_error_fini(&error_);
  }

  zip_t* zip() const { return zip_; }

 private:
  // The source callback through which libzip reads the archive, which may itself be a member of another
  // archive.
  static zip_int64_t handle_source_command(void* state, void* data, zip_uint64_t length,
                                           zip_source_cmd_t command) {
    auto& self = *static_cast<ZipArchive*>(state);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = self.size_;
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_OPEN:
        return self.offset_ = 0;
      case ZIP_SOURCE_TELL:
        return self.offset_;
      case ZIP_SOURCE_SEEK:
        return self.seek(
            zip_source_seek_compute_offset(self.offset_, self.size_, data, length, &self.error_));
      case ZIP_SOURCE_READ:
        return self.read({static_cast<std::byte*>(data), length});
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&self.error_, data, length);
      default:
        return 0;
    }
  }

  int64_t seek(int64_t offset) {
    if (offset < 0) return -1;
    offset_ = offset;
    return 0;
  }

  int64_t read(std::span<std::byte> out) {
    out = out.first(std::min(std::ssize(out), size_ - offset_));
    try {
      read_at_(offset_, out);
    } catch (const Error&) {
      zip_error_set(&error_, ZIP_ER_READ, EIO);
      return -1;
    }
    offset_ += std::ssize(out);
    return std::ssize(out);
  }

  std::string name_;
  int64_t size_;
  ReadAt read_at_;
  int64_t offset_ = 0;
  zip_error_t error_{};
  zip_t* zip_ = nullptr;
};

// A libzip archive handle is not thread-safe, so each reader opens its own.
ByteReader open_member(const ByteSource& source, uint64_t index, const std::string& name) {
  const auto archive = std::make_shared<ZipArchive>(source);
  zip_file_t* opened = zip_fopen_index(archive->zip(), index, 0);
  if (opened == nullptr) fail("cannot read {}: {}", name, zip_strerror(archive->zip()));
  // The deleter keeps the archive open for as long as the member is.
  const std::shared_ptr<zip_file_t> member(opened, [archive](zip_file_t* file) { zip_fclose(file); });
  return [member, name](std::span<char> out) {
    size_t total_bytes_read = 0;
    while (total_bytes_read < out.size()) {
      const zip_int64_t bytes_read =
          zip_fread(member.get(), out.data() + total_bytes_read, out.size() - total_bytes_read);
      if (bytes_read < 0) fail("{} is corrupt: {}", name, zip_file_strerror(member.get()));
      if (bytes_read == 0) break;
      total_bytes_read += bytes_read;
    }
    return total_bytes_read;
  };
}

ByteSource make_member_source(const ByteSource& archive, const std::string& path, const zip_stat_t& member) {
  constexpr uint64_t kMaxDeflateRatio = 1032;
  const std::string name = archive.name + "/" + path;
  require(member.size / kMaxDeflateRatio <= static_cast<uint64_t>(archive.size),
          "{} declares {} bytes, more than an archive of {} bytes can hold", name, member.size, archive.size);
  return {.name = name, .size = static_cast<int64_t>(member.size), .open = [=, index = member.index] {
            return open_member(archive, index, name);
          }};
}

}  // namespace

InputDirectory open_zip(const ByteSource& source) {
  const ByteSource bytes = make_seekable(source);
  const ZipArchive archive(bytes);
  InputDirectory::Files files;
  for (int64_t i = 0; i < zip_get_num_entries(archive.zip(), 0); ++i) {
    zip_stat_t member;
    require(zip_stat_index(archive.zip(), i, 0, &member) == 0, "{} is corrupt", source.name);
    const std::string path = member.name;
    const bool is_hidden = path.starts_with("__MACOSX/") || Path(path).filename().string().starts_with('.');
    if (!is_hidden && !path.ends_with('/'))
      files.emplace(path, [=] { return make_member_source(bytes, path, member); });
  }
  return {source.name, std::move(files)};
}

}  // namespace shardsage::ingest
