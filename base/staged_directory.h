#pragma once

#include <shardsage/base/file_lock.h>
#include <shardsage/base/output_file.h>

namespace shardsage {

// A directory that is created atomically: it is filled under a temporary name and renamed to `target` by
// commit(). Staging directories left by killed processes are removed on construction.
class StagedDirectory {
 public:
  // `file_names` lists every file that the directory may contain. Fails if `target` is not empty or, with
  // IfExists::replace, if it contains any other entry.
  StagedDirectory(const Path& target, std::vector<Path> file_names, IfExists if_exists);

  const Path& path() const { return staging_.path(); }
  // The files must have been closed with File::close().
  void commit();

 private:
  void check_target() const;
  void replace_target();

  Path target_;
  std::vector<Path> file_names_;
  IfExists if_exists_;
  FileLock lock_;
  TemporaryPath staging_;
};

// Whether `path` exists and is not an empty directory.
bool is_occupied(const Path& path);

}  // namespace shardsage
