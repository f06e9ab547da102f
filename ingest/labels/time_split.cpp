#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/labels/time_split.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/timestamps.h>

namespace shardsage::ingest {
namespace {

struct Periods {
  Time valid_from = kNoTime;
  Time test_from = kNoTime;

  Split classify(Time time) const {
    return time < valid_from ? Split::train : time < test_from ? Split::valid : Split::test;
  }
};

// Rows with equal times stay in one split. Each split gets at least one time, if there are three.
Periods choose_periods(std::vector<Time> times, const InputOptions& options) {
  std::erase(times, kNoTime);
  const auto find_quantile = [&](Time from, Time to, double fraction) {
    const auto end =
        std::partition(times.begin(), times.end(), [&](Time time) { return time >= from && time < to; });
    if (end == times.begin()) return from;
    const auto quantile =
        times.begin() + static_cast<int64_t>(fraction * static_cast<double>(end - times.begin()));
    std::nth_element(times.begin(), quantile, end);
    const Time first = *std::min_element(times.begin(), quantile + 1);
    if (*quantile > first) return *quantile;
    Time second = to;
    for (auto time = quantile; time != end; ++time) second = *time > first ? std::min(second, *time) : second;
    return second;
  };
  const auto [first, last] = std::ranges::minmax(times);
  Periods periods;
  if (!options.valid_from.empty()) periods.valid_from = parse_time(options.valid_from);
  if (!options.test_from.empty()) periods.test_from = parse_time(options.test_from);
  if (options.test_from.empty()) {
    periods.test_from = options.valid_from.empty() ? find_quantile(first, last + 1, 0.85)
                                                   : find_quantile(periods.valid_from, last + 1, 0.5);
  }
  if (options.valid_from.empty())
    periods.valid_from = find_quantile(first, std::max(first + 1, periods.test_from), 0.70 / 0.85);
  require(periods.valid_from > first && periods.valid_from <= periods.test_from,
          "{} and {} must be in order and after the first time; the times are from {} to {}",
          "valid-from"_option, "test-from"_option, format_time(first), format_time(last));
  return periods;
}

// A given split need not be chronological. The training period then lasts until its last training example.
Periods find_given_periods(std::span<const Time> times, std::span<const Split> splits) {
  constexpr Time kEnd = std::numeric_limits<Time>::max();
  Periods periods{kEnd, kEnd};
  Time last_training_time = kNoTime;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] == Split::none || times[row] == kNoTime) continue;
    if (splits[row] == Split::train) last_training_time = std::max(last_training_time, times[row]);
    if (splits[row] != Split::train) periods.valid_from = std::min(periods.valid_from, times[row]);
    if (splits[row] == Split::test) periods.test_from = std::min(periods.test_from, times[row]);
  }
  if (periods.valid_from == kEnd || periods.valid_from < last_training_time)
    periods.valid_from = last_training_time + 1;
  periods.test_from = std::max(periods.test_from, periods.valid_from);
  return periods;
}

// An edge exists from the latest of its own time and those of its endpoints.
std::vector<Time> compute_edge_times(const Dataset& dataset) {
  std::vector<Time> times = dataset.edge_times;
  if (dataset.node_times.empty()) return times;
  times.resize(dataset.edges.count, kNoTime);
  for_each_edge_range(dataset.edges, [&](int64_t begin, const EdgeRange& range) {
    for (size_t i = 0; i < range.sources.size(); ++i)
      times[begin + i] = std::max({times[begin + i], dataset.node_times[range.sources[i]],
                                   dataset.node_times[range.destinations[i]]});
  });
  return times;
}

bool has_any_time(const std::vector<Time>& times) {
  return std::ranges::any_of(times, [](Time time) { return time != kNoTime; });
}

}  // namespace

TimeSplit split_by_time(Dataset& dataset, const InputOptions& options) {
  std::optional<Periods> periods;
  // Returns whether it has made the split. Rows without a time get `timeless_split`.
  const auto split_rows = [&](const std::vector<Time>& times, std::vector<Split>& splits,
                              Split timeless_split, std::string_view subject) {
    if (!has_any_time(times)) return false;
    if (!splits.empty()) {
      if (!periods) periods = find_given_periods(times, splits);
      return false;
    }
    if (!periods) {
      periods = choose_periods(times, options);
      dataset.applicable_options.insert({"valid-from", "test-from"});
    }
    for (const Time time : times)
      splits.push_back(time == kNoTime ? timeless_split : periods->classify(time));
    add_note(
        dataset, "{}: by time, with validation from {} and test from {}: {}", subject,
        format_time(periods->valid_from),
        periods->test_from == std::numeric_limits<Time>::max() ? "never" : format_time(periods->test_from),
        format_split_sizes(splits));
    return true;
  };
  const bool has_targets = !dataset.targets.nodes.empty();
  std::vector<Time> example_times = has_targets ? dataset.targets.times : dataset.node_times;
  for (int64_t row = 0; row < std::ssize(example_times); ++row) {
    if (!has_label(has_targets ? dataset.targets.labels : dataset.labels, row)) example_times[row] = kNoTime;
  }
  TimeSplit result;
  result.splits_examples =
      split_rows(example_times, has_targets ? dataset.targets.splits : dataset.splits, Split::none, "split");
  if (!has_targets)
    result.splits_edges =
        split_rows(compute_edge_times(dataset), dataset.edge_splits, Split::train, "edge split");
  if (periods) dataset.valid_from = periods->valid_from;
  return result;
}

}  // namespace shardsage::ingest
