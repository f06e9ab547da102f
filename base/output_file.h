// Output files. Each is written atomically, replaces an existing file only on request, and never replaces an
// input.
#pragma once

#include <shardsage/base/temporary_path.h>

#include <vector>

namespace shardsage {

enum class IfExists { fail, replace };

// A file that is written under a temporary name and moved to `target` by commit().
class OutputFile {
 public:
  // If `target` is a symbolic link, the file that it points to is replaced and the link is kept.
  OutputFile(const Path& target, IfExists if_exists);

  const File& get_file() const { return file_; }
  // For a library that opens the file itself.
  const Path& get_temporary_path() const { return temporary_.path(); }

  void append(std::span<const std::byte> bytes) const { file_.write(file_.size(), bytes); }
  void append(std::string_view text) const { append(std::as_bytes(std::span(text))); }
  void commit();

 private:
  Path target_;
  IfExists if_exists_;
  TemporaryPath temporary_;
  File file_;
};

void write_text(const Path& path, std::string_view text, IfExists if_exists = IfExists::replace);

// Validates `path` before any work is done. Fails if OutputFile could not write it, or if it is one of
// `inputs` or inside one.
void check_output_path(const Path& path, IfExists if_exists, const std::vector<Path>& inputs);

// Fails if replacing or removing `path` would destroy one of `inputs` or an entry of an input directory.
void require_no_input_in(const Path& path, const std::vector<Path>& inputs);

// Unlike std::filesystem::exists(), also true for a dangling symbolic link.
bool path_exists(const Path& path);

// Makes earlier renames in `directory` durable.
void sync_directory(const Path& directory);

}  // namespace shardsage
