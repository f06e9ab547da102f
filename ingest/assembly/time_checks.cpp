#include <shardsage/base/error.h>
#include <shardsage/ingest/assembly/relations.h>
#include <shardsage/ingest/assembly/time_checks.h>
#include <shardsage/io/quote.h>
#include <shardsage/io/timestamps.h>

#include <algorithm>
#include <cstdlib>

namespace shardsage::ingest {
namespace {

// Day numbers, years and step counters are read as seconds, which puts them in early 1970, before every date.
void reject_mixed_time_units(const std::vector<std::pair<std::string, const std::vector<Time>*>>& tables) {
  const auto is_counter = [](Time time) {
    return time == kNoTime || (time >= 0 && time < 30 * kMicrosecondsPerDay);
  };
  const auto is_date = [](Time time) {
    return time != kNoTime && std::abs(time) > 3650 * kMicrosecondsPerDay;
  };
  std::string counters;
  std::string dates;
  for (const auto& [name, times] : tables) {
    if (counters.empty() && !times->empty() && std::ranges::all_of(*times, is_counter)) counters = name;
    if (std::ranges::any_of(*times, is_date)) dates = name;
  }
  require(counters.empty() || dates.empty(),
          "the times of {} are small numbers, such as a spreadsheet's day numbers, but those of {} are "
          "dates; write both as dates",
          counters, dates);
}

// The rows of a table with foreign keys are usually events, and without a time they are visible to every
// example.
void require_time_choice(std::deque<NodeSet>& node_sets, const NodeSet& set) {
  if (set.has_time_choice || !set.nodes.times.empty() || set.entry.foreign_keys.empty()) return;
  for (const nlohmann::json& column : set.nodes.encoding.value("columns", nlohmann::json::array())) {
    require(column.at("kind") != "timestamp",
            "{}: column {} may be the time of each row, which hides the row from earlier examples; set "
            "time-column to it, or to none",
            set.nodes.name, quote_for_message(column.at("name").get<std::string>()));
  }
  for (const auto& [column, type] : set.entry.foreign_keys) {
    require(set.entry.foreign_keys.size() == 1 ||
                find_node_set(node_sets, type, "a foreign key").nodes.times.empty(),
            "{} has no times, but refers to {}, which has; set time-from to {}, or time-column to none if "
            "its rows were always known",
            set.nodes.name, type, column);
  }
}

}  // namespace

void check_times_across_tables(std::deque<NodeSet>& node_sets, const Dataset& dataset,
                               const TargetSchema* targets) {
  if (dataset.node_times.empty() && dataset.edge_times.empty() && dataset.targets.times.empty()) return;
  std::vector<std::pair<std::string, const std::vector<Time>*>> tables = {
      {"the edges", &dataset.edge_times}, {"the targets", &dataset.targets.times}};
  for (const NodeSet& set : node_sets) {
    tables.emplace_back(set.nodes.name, &set.nodes.times);
    require_time_choice(node_sets, set);
  }
  reject_mixed_time_units(tables);
  if (targets == nullptr || dataset.targets.nodes.empty() || !dataset.targets.times.empty()) return;
  require(targets->time_column == "none",
          "{} has no column of times, so each target would see the graph's whole history; set its "
          "time-column, to none if that is intended",
          targets->file.string());
}

}  // namespace shardsage::ingest
