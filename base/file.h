// File I/O that reports every failure as an Error with the path and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardsage {

using Path = std::filesystem::path;

// Reads and writes take an explicit offset (pread, pwrite), so threads can share one File.
class File {
 public:
  static File open(const Path& path);
  // Fails if the path exists. Messages name `display_path`, if it is given.
  static File create(const Path& path, const Path& display_path = {});
  // Opens an existing file for reading and writing.
  static File open_for_update(const Path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const Path& path() const { return path_; }
  int64_t size() const;

  // Reads exactly out.size() bytes at `offset`. Fails if the file ends earlier.
  void read(int64_t offset, std::span<std::byte> out) const;
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  // Starts asynchronous writeback of a byte range, so that a later sync() blocks for less time.
  void start_writeback(int64_t offset, int64_t bytes) const;
  void sync() const;
  // Syncs and closes. NFS may report an exceeded quota only here, so call this on every output file.
  void close();

 private:
  File(const Path& path, int flags, std::string_view action, const Path& display_path = {});

  Path path_;
  int descriptor_ = -1;
};

std::string read_text(const Path& path);

// The entries of `directory` whose whole name matches the regular expression `pattern`, sorted.
std::vector<Path> list_matching_files(const Path& directory, const std::string& pattern);

// Throws an Error with the message "cannot ACTION PATH: " followed by the description of errno.
[[noreturn]] void fail_with_errno(std::string_view action, const Path& path);

}  // namespace shardsage
