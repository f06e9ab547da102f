// A run's per-epoch log: metrics.jsonl, and the same values as TensorBoard events.
#pragma once

#include <shardsage/base/file.h>

#include <nlohmann/json.hpp>

namespace shardsage {

class RunLog {
 public:
  explicit RunLog(Path directory) : directory_(std::move(directory)) {}

  Path get_metrics_path() const { return directory_ / "metrics.jsonl"; }
  Path get_events_path() const { return directory_ / "events.out.tfevents.shardsage"; }

  // Starts a new log or, given a checkpoint's `log_bytes`, continues after the intact lines in that many
  // bytes. Returns the length of metrics.jsonl, as append() does.
  int64_t start(std::optional<int64_t> log_bytes);
  int64_t append(const nlohmann::json& line);
  void sync() const;

  const std::vector<nlohmann::json>& get_lines() const { return lines_; }

 private:
  void create_event_file() const;
  void continue_event_file(bool has_dropped_lines) const;

  Path directory_;
  std::vector<nlohmann::json> lines_;
};

}  // namespace shardsage
