// Progress reporting during training: a record in metrics.jsonl for each epoch, and a progress bar or log
// lines on standard error.
#pragma once

#include <shardsage/base/stopwatch.h>
#include <shardsage/trainer/run/checkpoint.h>

namespace indicators {
class ProgressBar;
}

namespace shardsage {

// Collective. The epoch's record for metrics.jsonl, without validation metrics. Times are means over the
// ranks.
nlohmann::json make_epoch_record(const Group& group, const Progress& progress, int64_t epoch);

// Collective. The maximum over the ranks of the peak resident set size so far.
int64_t measure_peak_rss_mib(const Group& group);

class ProgressDisplay {
 public:
  // Prints only on rank 0, and only unless `quiet` is set.
  ProgressDisplay(const Group& group, bool quiet, int64_t steps_per_epoch, std::string metric);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void print_note(const std::string& note);
  void show_step(const Progress& progress);
  void print_epoch(const nlohmann::json& record);

 private:
  void clear_bar();

  bool is_enabled_;
  int64_t steps_per_epoch_;
  std::string metric_;
  Stopwatch refresh_stopwatch_;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace shardsage
