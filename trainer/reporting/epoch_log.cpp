#include <fmt/format.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/comm/job.h>
#include <shardsage/trainer/reporting/epoch_log.h>
#include <sys/resource.h>

#include <indicators/progress_bar.hpp>

namespace shardsage {

nlohmann::json make_epoch_record(const Group& group, const Progress& progress, int64_t epoch) {
  const EpochTotals& local = progress.epoch;
  const at::Tensor by_rank = group.all_gather(to_tensor(std::vector<double>{
      local.sampling_seconds, local.waiting_seconds, local.compute_seconds, local.all_reduce_seconds,
      1.0 * local.bytes_sent, 1.0 * local.remote_rows, 1.0 * local.cache_hits}));
  const at::Tensor totals = by_rank.sum(0);
  const at::Tensor busy = by_rank.select(1, 0).add(by_rank.select(1, 2));
  const auto total = as_span<const double>(totals);
  const auto busy_seconds = as_span<const double>(busy);
  const double rank_count = group.size();
  return {{"epoch", epoch},
          {"step", progress.step},
          {"train", {{"loss", local.loss / local.example_count}}},
          {"seeds_per_s", local.example_count / local.seconds},
          {"seconds",
           {{"total", local.seconds},
            {"sampling", total[0] / rank_count},
            {"waiting", total[1] / rank_count},
            {"compute", total[2] / rank_count},
            {"all_reduce", total[3] / rank_count}}},
          {"busy_seconds_by_rank", std::vector(busy_seconds.begin(), busy_seconds.end())},
          {"bytes_sent", static_cast<int64_t>(total[4])},
          {"remote_rows", static_cast<int64_t>(total[5])},
          {"cache_hit_rate", total[5] > 0 ? total[6] / total[5] : 0}};
}

int64_t measure_peak_rss_mib(const Group& group) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return all_reduce_scalar<int64_t>(group, usage.ru_maxrss / 1024, ReduceOp::max);
}

ProgressDisplay::ProgressDisplay(const Group& group, bool quiet, int64_t steps_per_epoch, std::string metric)
    : is_enabled_(group.rank() == 0 && !quiet),
      steps_per_epoch_(steps_per_epoch),
      metric_(std::move(metric)) {
  if (!is_enabled_ || !is_progress_on_terminal()) return;
  namespace option = indicators::option;
  bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth{30}, option::Stream{std::cerr},
                                                   option::MaxProgress{static_cast<size_t>(steps_per_epoch)});
}

ProgressDisplay::~ProgressDisplay() { clear_bar(); }

void ProgressDisplay::clear_bar() {
  if (bar_) fmt::print(stderr, "\r\x1b[K");
}

void ProgressDisplay::print_note(const std::string& note) {
  if (!is_enabled_) return;
  clear_bar();
  fmt::println(stderr, "{}", note);
}

void ProgressDisplay::show_step(const Progress& progress) {
  const int64_t step_in_epoch = progress.step % steps_per_epoch_;
  // Without a terminal, prints one line per minute to show that a long epoch is making progress.
  if (!is_enabled_ || step_in_epoch == 0 || progress.epoch.example_count == 0 ||
      refresh_stopwatch_.seconds() < (bar_ ? 0.05 : 60))
    return;
  refresh_stopwatch_.restart();
  const std::string text =
      fmt::format("epoch {}  step {}/{}  loss {:.4f}", progress.step / steps_per_epoch_ + 1, step_in_epoch,
                  steps_per_epoch_, progress.epoch.loss / progress.epoch.example_count);
  if (!bar_) return print_note(text);
  bar_->set_option(indicators::option::PostfixText{text});
  bar_->set_progress(step_in_epoch);
}

void ProgressDisplay::print_epoch(const nlohmann::json& record) {
  const auto get_number = [&](const std::string& pointer) {
    return record.value(nlohmann::json::json_pointer(pointer), 0.0);
  };
  const auto get_percent = [&](const std::string& phase) {
    return 100 * get_number("/seconds/" + phase) / get_number("/seconds/total");
  };
  std::string text = fmt::format("epoch {:>3}  loss {:.4f}", get_number("/epoch"), get_number("/train/loss"));
  if (record.contains("valid") && record["valid"][metric_].is_number())
    text += fmt::format("  valid {} {:.4f}", metric_, get_number("/valid/" + metric_));
  text += fmt::format(
      "  {:.0f} {}/s (sampling {:.0f}%, waiting {:.0f}%, compute {:.0f}%, all-reduce {:.0f}%)",
      get_number("/seeds_per_s"), record.contains("edges_per_s") ? "edges" : "seeds", get_percent("sampling"),
      get_percent("waiting"), get_percent("compute"), get_percent("all_reduce"));
  if (get_number("/bytes_sent") > 0) text += fmt::format("  sent {:.1f} MB", get_number("/bytes_sent") / 1e6);
  if (get_number("/cache_hit_rate") > 0)
    text += fmt::format(", cache hits {:.0f}%", 100 * get_number("/cache_hit_rate"));
  print_note(text);
}

}  // namespace shardsage
