#include <fcntl.h>
#include <shardsage/base/error.h>
#include <shardsage/base/output_file.h>
#include <unistd.h>

namespace shardsage {
namespace {

namespace fs = std::filesystem;

// Whether `path` is `ancestor` or a descendant of it, after resolving symbolic links.
bool is_within(const Path& path, const Path& ancestor) {
  std::error_code error;
  for (Path prefix = fs::canonical(path, error); prefix.has_relative_path(); prefix = prefix.parent_path()) {
    if (fs::equivalent(prefix, ancestor, error)) return true;
  }
  return false;
}

Path resolve_symlink(const Path& path) { return is_symlink(path) ? weakly_canonical(path) : path; }

[[noreturn]] void fail_already_exists(const Path& path) {
  fail("{} already exists: choose another name, or add {} to replace it", path.string(), "overwrite"_option);
}

}  // namespace

OutputFile::OutputFile(const Path& target, IfExists if_exists)
    : target_(resolve_symlink(target)),
      if_exists_(if_exists),
      temporary_(make_temporary_name(target_)),
      file_(File::create(temporary_.path(), target)) {}

void OutputFile::commit() {
  std::error_code ignored;
  if (is_regular_file(target_, ignored))
    permissions(temporary_.path(), status(target_).permissions(), ignored);
  file_.close();
  // Unlike rename(), link() fails atomically if the target exists, even on NFS. FAT and some FUSE file
  // systems have no hard links, so rename() is the fallback.
  if (if_exists_ == IfExists::replace || link(temporary_.path().c_str(), target_.c_str()) != 0) {
    if (if_exists_ == IfExists::fail && path_exists(target_)) fail_already_exists(target_);
    if (rename(temporary_.path().c_str(), target_.c_str()) != 0) fail_with_errno("replace", target_);
  }
  sync_directory(absolute(target_).parent_path());
}

void write_text(const Path& path, std::string_view text, IfExists if_exists) {
  OutputFile output(path, if_exists);
  output.append(text);
  output.commit();
}

void check_output_path(const Path& path, IfExists if_exists, const std::vector<Path>& inputs) {
  const Path directory = absolute(resolve_symlink(path)).parent_path();
  require(is_directory(directory), "cannot write {}: there is no directory {}", path.string(),
          directory.string());
  if (access(directory.c_str(), W_OK) != 0) fail_with_errno("write", path);
  if (!path_exists(path)) return;
  require_no_input_in(path, inputs);
  for (const Path& input : inputs) {
    require(!is_within(path, input), "writing {} would replace a file of the input {}: choose another name",
            path.string(), input.string());
  }
  require(is_regular_file(path) || !exists(path), "cannot replace {}: it is not a regular file",
          path.string());
  if (if_exists == IfExists::fail) fail_already_exists(path);
}

void require_no_input_in(const Path& path, const std::vector<Path>& inputs) {
  if (!exists(path)) return;
  for (const Path& input : inputs) {
    require(!is_within(input, path), "writing {} would replace the input {}: choose another name",
            path.string(), input.string());
    std::error_code not_a_directory;
    for (const fs::directory_entry& entry : fs::directory_iterator(input, not_a_directory)) {
      require(!is_within(entry.path(), path),
              "writing {} would replace a file of the input {}: choose another name", path.string(),
              input.string());
    }
  }
}

bool path_exists(const Path& path) { return exists(symlink_status(path)); }

void sync_directory(const Path& directory) {
  // Some file systems cannot sync a directory, and one without read permission cannot be opened.
  const int descriptor = open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  const int error = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  errno = error;
  if (error == EIO || error == ENOSPC || error == EDQUOT) fail_with_errno("write", directory);
}

}  // namespace shardsage
