// Writes a store's files to a staging directory and commits them atomically.
#pragma once

#include <shardsage/base/staged_directory.h>
#include <shardsage/store/store.h>

#include <algorithm>
#include <list>

namespace shardsage {

class ArrayWriter {
 public:
  ArrayWriter(const File& file, ArrayInfo& info) : file_(file), info_(info) {}

  // Appends `count` values. fill(begin, out) must write the values from index `begin` onward, counted from
  // the start of this call. It is called once per chunk, on all threads.
  template <class T, class Fill>
  void append(int64_t count, const Fill& fill) {
    append_bytes(count * sizeof(T), [&](int64_t offset, std::span<std::byte> out) {
      fill(offset / static_cast<int64_t>(sizeof(T)),
           std::span(reinterpret_cast<T*>(out.data()), out.size() / sizeof(T)));
    });
  }

  template <class Range>
  void append(const Range& values) {
    using T = Range::value_type;
    append<T>(std::ssize(values), [&](int64_t begin, std::span<T> out) {
      std::copy_n(values.data() + begin, out.size(), out.data());
    });
  }

 private:
  void append_bytes(int64_t bytes, const std::function<void(int64_t, std::span<std::byte>)>& fill);

  const File& file_;
  ArrayInfo& info_;
};

// Fails if `directory` exists and is not empty, unless it is a store and `overwrite` is set.
void check_store_path(const Path& directory, bool overwrite);

class StoreWriter {
 public:
  // Calls check_store_path() first.
  StoreWriter(const Path& directory, bool overwrite);

  // The caller fills in the fields that describe the graph; ArrayWriter fills in Manifest::arrays.
  Manifest& manifest() { return manifest_; }
  ArrayWriter create_array(std::string_view name);
  // Syncs the arrays and writes the manifest. get_temporary_path() is then a complete store on disk.
  void close();
  const Path& get_temporary_path() const { return directory_.path(); }
  // Renames the staging directory to the target. Call close() first.
  void commit() { directory_.commit(); }

 private:
  StagedDirectory directory_;
  std::list<File> array_files_;
  Manifest manifest_;
};

}  // namespace shardsage
