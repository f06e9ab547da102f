#include <shardsage/base/error.h>
#include <shardsage/base/output_file.h>
#include <shardsage/trainer/run/run_directory.h>
#include <shardsage/trainer/run/run_log.h>
#include <shardsage/trainer/run/tensor_file.h>
#include <unistd.h>

namespace shardsage {
namespace {

namespace fs = std::filesystem;

// Whether `entry` is a lock or a temporary file, which may exist before a run has begun or be left by a
// killed job.
bool is_transient(const fs::directory_entry& entry) {
  return is_temporary_name(entry.path()) || entry.path().filename().string().ends_with(kLockSuffix);
}

}  // namespace

Path RunDirectory::get_checkpoint_embeddings_path(int64_t step) const {
  return path_ / fmt::format("{}{}.npy", kCheckpointEmbeddingsPrefix, step);
}

std::vector<Path> RunDirectory::list_checkpoint_embeddings() const {
  return list_matching_files(path_, R"(checkpoint-vectors-(0|[1-9]\d*)\.npy)");
}

nlohmann::json RunDirectory::read_config() const {
  if (!is_regular_file(get_config_path())) return {};
  const auto json = nlohmann::json::parse(read_text(get_config_path()), nullptr, /*allow_exceptions=*/false);
  return json.contains(config_keys::kVersion) ? json : nlohmann::json();
}

// In a run without node embeddings, a file named vectors.npy belongs to the user.
bool RunDirectory::has_node_embeddings() const {
  if (!list_checkpoint_embeddings().empty()) return true;
  if (!exists(get_embeddings_path())) return false;
  try {
    return read_tensor_file(Group(), get_model_path()).description.value("learned_vectors", false);
  } catch (const Error&) {
    return false;
  }
}

std::vector<Path> RunDirectory::list_run_files() const {
  if (!contains_run()) return {};
  const RunLog log(path_);
  std::vector<Path> files{get_config_path(),    get_summary_path(),    get_report_path(),
                          get_model_path(),     get_checkpoint_path(), log.get_metrics_path(),
                          log.get_events_path()};
  if (has_node_embeddings()) files.push_back(get_embeddings_path());
  std::ranges::copy(list_checkpoint_embeddings(), std::back_inserter(files));
  return files;
}

void RunDirectory::check_usable(const TrainOptions& options) const {
  if (!contains_run()) {
    require(std::ranges::all_of(fs::directory_iterator(path_), is_transient),
            "{} contains files that are not a run's: choose a new or empty directory", path_.string());
    return;
  }
  require(options.overwrite || options.resume,
          "{} already holds a run: add {} to continue it, or {} to replace it", path_.string(),
          "resume"_option, "overwrite"_option);
  require(!options.resume || exists(get_checkpoint_path()) || !exists(get_model_path()),
          "{} has a model but no checkpoint to resume from: use {} to train from the start", path_.string(),
          "overwrite"_option);
  for (const Path& file : list_run_files()) {
    require(!is_symlink(file), "will not replace {}: it is a symbolic link, which shardsage did not create",
            file.string());
    require_no_input_in(file, options.input.list_paths());
  }
}

void RunDirectory::require_same_run(const Path& file, const std::string& run_id) const {
  const nlohmann::json config = read_config();
  if (run_id.empty() || !config.contains(config_keys::kRunId)) return;
  require(config[config_keys::kRunId] == run_id, "{} belongs to run {}, but {} to run {}", file.string(),
          run_id, this->get_config_path().string(), config[config_keys::kRunId].get<std::string>());
}

void RunDirectory::require_embeddings_writable() const {
  require(!path_exists(get_embeddings_path()) || has_node_embeddings(),
          "will not replace {}: the run did not write it, and needs the name for its learned embeddings",
          get_embeddings_path().string());
}

void RunDirectory::remove_stale_files() const {
  // The pattern excludes the temporary files of a predict() that is writing into this directory.
  remove_stale_temporaries(path_,
                           R"(config\.json|summary\.json|report\.html|metrics\.jsonl|store|vectors\.npy|)"
                           R"((model|checkpoint)\.safetensors|checkpoint-vectors-\d+\.npy)");
}

void RunDirectory::begin_run(nlohmann::json config, bool is_resumed) const {
  for (const Path& file : {get_summary_path(), get_report_path()}) fs::remove(file);
  if (!is_resumed) {
    if (has_node_embeddings()) fs::remove(get_embeddings_path());
    for (const Path& file : {get_model_path(), get_checkpoint_path()}) fs::remove(file);
    remove_other_checkpoint_embeddings(-1);
  }
  config[config_keys::kVersion] = kRunFormatVersion;
  write_text(this->get_config_path(), config.dump(2) + "\n");
}

void RunDirectory::remove_other_checkpoint_embeddings(int64_t step) const {
  for (const Path& file : list_checkpoint_embeddings()) {
    if (file != get_checkpoint_embeddings_path(step)) fs::remove(file);
  }
}

RunLock::RunLock(const Path& directory) : directory_(directory) {
  require(!directory.empty(), "{} must name a directory for the run", "out"_option);
  require(!exists(directory) || is_directory(directory), "{} is a file, but {} must name a directory",
          directory.string(), "out"_option);
  std::error_code error;
  created_ = fs::create_directories(directory, error);
  require(!error, "cannot create {}: {}", directory.string(), error.message());
  lock_.emplace(directory / kLockSuffix, directory);
}

RunLock::~RunLock() {
  lock_.reset();
  if (created_) rmdir(directory_.c_str());
}

}  // namespace shardsage
