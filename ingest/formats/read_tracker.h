// Finds the files of an input directory that a reader did not open.
#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/io/bytes.h>

#include <memory>
#include <set>

namespace shardsage::ingest {

class ReadTracker {
 public:
  explicit ReadTracker(InputDirectory directory);

  // The same files. Opening one, which is not thread-safe, marks it as read.
  const InputDirectory& directory() const { return tracked_; }
  // The same files, for probing one without marking it.
  const InputDirectory& untracked_directory() const { return untracked_; }

  // The files that were not read and that no option names. A subdirectory without a read file is one entry,
  // with a trailing slash.
  std::vector<std::string> list_unread(const InputOptions& options) const;

  // Adds a note that lists the unread files. Fails if one of them holds a split that `dataset` lacks, unless
  // options.split_column is "none". Call it before the default split is sampled.
  void report_unread(const InputOptions& options, Dataset& dataset) const;

 private:
  InputDirectory untracked_;
  std::shared_ptr<std::set<std::string>> read_paths_ = std::make_shared<std::set<std::string>>();
  InputDirectory tracked_;
};

}  // namespace shardsage::ingest
