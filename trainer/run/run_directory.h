// The files of a run. Only rank 0 accesses them.
#pragma once

#include <shardsage/base/file_lock.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

// Keys of config.json that describe the run and are not options.
namespace config_keys {
// Identifies the file as a run's configuration, and holds the format version.
inline constexpr const char* kVersion = "shardsage-run";
inline constexpr const char* kRunId = "run-id";
// The same for all restarts of one command.
inline constexpr const char* kLaunchId = "launch-id";
inline constexpr const char* kHostCount = "host-count";
}  // namespace config_keys

inline constexpr std::string_view kCheckpointEmbeddingsPrefix = "checkpoint-vectors-";

class RunDirectory {
 public:
  explicit RunDirectory(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }
  Path get_config_path() const { return path_ / "config.json"; }
  Path get_summary_path() const { return path_ / "summary.json"; }
  Path get_report_path() const { return path_ / "report.html"; }
  Path get_model_path() const { return path_ / "model.safetensors"; }
  Path get_checkpoint_path() const { return path_ / "checkpoint.safetensors"; }
  // The node embeddings of the model and of a checkpoint. A checkpoint's file name contains its step, so that
  // the previous checkpoint's file stays intact until the next checkpoint is complete.
  Path get_embeddings_path() const { return path_ / "vectors.npy"; }
  Path get_checkpoint_embeddings_path(int64_t step) const;
  Path get_store_path() const { return path_ / "store"; }

  // Null unless shardsage has begun a run in this directory.
  nlohmann::json read_config() const;
  bool contains_run() const { return !read_config().is_null(); }

  // The files that the run has written or will write, except for the store. Empty if the directory contains
  // no run.
  std::vector<Path> list_run_files() const;

  // Fails unless `options` allow a run in this directory, and the run would replace none of their input
  // files.
  void check_usable(const TrainOptions& options) const;
  // Fails if `file`, whose metadata hold `run_id`, is from another run than config.json.
  void require_same_run(const Path& file, const std::string& run_id) const;
  // Fails if get_embeddings_path() exists and was not written by a run.
  void require_embeddings_writable() const;

  // Removes the temporary files of killed jobs. The caller must hold an enforced RunLock.
  void remove_stale_files() const;

  // Removes the summary and the report and, unless `is_resumed`, the model, the embeddings and the
  // checkpoint. Then writes `config`.
  void begin_run(nlohmann::json config, bool is_resumed) const;

  // Removes the embeddings of all checkpoints but that of `step`.
  void remove_other_checkpoint_embeddings(int64_t step) const;

 private:
  std::vector<Path> list_checkpoint_embeddings() const;
  bool has_node_embeddings() const;

  Path path_;
};

// Creates a run directory and locks it against other jobs. The destructor removes the directory if this
// object created it and it is still empty.
class RunLock {
 public:
  explicit RunLock(const Path& directory);
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;
  ~RunLock();

  bool is_enforced() const { return lock_->is_enforced(); }

 private:
  Path directory_;
  bool created_ = false;
  std::optional<FileLock> lock_;
};

}  // namespace shardsage
