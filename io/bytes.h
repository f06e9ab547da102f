// Byte sources for input: files, archive members and decompressed streams.
#pragma once

#include <shardsage/base/file.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace shardsage::ingest {

// Reads the next bytes into `out` and returns their count. A count below out.size() means end of stream.
using ByteReader = std::function<size_t(std::span<char> out)>;

// Fills `out` with the bytes at `offset`. Thread-safe.
using ReadAt = std::function<void(int64_t offset, std::span<std::byte> out)>;

// A byte sequence that can be opened repeatedly. Each call of `open` returns a reader at offset 0.
struct ByteSource {
  // Identifies the source in messages.
  std::string name;
  // In bytes. 0 if the size is unknown until the source is decompressed or transcoded.
  int64_t size = 0;
  std::function<ByteReader()> open;
  // Null if the source supports only sequential reads.
  ReadAt read_at;
};

ByteSource open_file_source(const Path& path);
ByteSource make_memory_source(std::string name, std::string bytes);

// Returns the first `count` bytes, or the whole source if it is shorter.
std::string read_prefix(const ByteSource& source, size_t count);

// Fails if the source is longer than `max_bytes`.
std::string read_all(const ByteSource& source, int64_t max_bytes);

// Returns `source` if it has `read_at`. Otherwise copies it into a Spool, which supports random access.
ByteSource make_seekable(const ByteSource& source);

// An append-only byte buffer. Above 16 MiB it spills to an unlinked temporary file in $TMPDIR.
class Spool {
 public:
  void append(std::span<const std::byte> bytes);
  template <class T>
  void append(const std::vector<T>& values) {
    append(std::as_bytes(std::span(values)));
  }
  void read(int64_t offset, std::span<std::byte> out) const;
  int64_t size() const { return spilled_bytes_ + std::ssize(buffer_); }

 private:
  std::optional<File> file_;
  int64_t spilled_bytes_ = 0;
  std::vector<std::byte> buffer_;
};

ByteSource make_spool_source(std::string name, std::shared_ptr<const Spool> spool);

// The files of a directory or an archive, keyed by relative path.
class InputDirectory {
 public:
  using Files = std::map<std::string, std::function<ByteSource()>, std::less<>>;

  InputDirectory(std::string name, Files files) : name_(std::move(name)), files_(std::move(files)) {}
  static InputDirectory from_path(const Path& path);

  const std::string& name() const { return name_; }
  std::vector<std::string> list_paths() const;
  bool has_file(std::string_view path) const { return files_.contains(path); }
  ByteSource open_file(std::string_view path) const;
  // Opens the first of `paths` that exists.
  std::optional<ByteSource> find_file(std::initializer_list<std::string_view> paths) const;
  // If all files are in one top-level subdirectory, as in most archives, returns that subdirectory.
  // Otherwise, or if it is raw/, returns this directory.
  InputDirectory strip_root_directory() const;

 private:
  std::string name_;
  Files files_;
};

}  // namespace shardsage::ingest
