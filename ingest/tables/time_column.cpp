#include <shardsage/base/error.h>
#include <shardsage/ingest/encoders/profile.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/time_column.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>

namespace shardsage::ingest {
namespace {

// Names that mean the time of the row itself, whatever the values' unit, and those that may also mean a
// duration.
constexpr std::string_view kTimestampNames = " timestamp ts timestep datetime eventtime unixtime ";
constexpr std::string_view kGenericTimeNames = " time date ";

}  // namespace

std::optional<int> detect_time_column(const Table& table, const std::vector<int>& candidates, bool has_events,
                                      std::string_view date_format) {
  std::vector<int> times;
  std::vector<int> unclear;
  for (const int column : candidates) {
    const std::string name = normalize_name(table.columns[column]);
    const bool is_timestamp_name = contains_word(kTimestampNames, name);
    const bool is_generic_name = contains_word(kGenericTimeNames, name);
    if (!has_events && !is_timestamp_name && !is_generic_name) continue;
    const ColumnProfile profile = profile_sample(table, column, date_format);
    const bool may_be_unix_time = !table.has_header || is_time_name(table.columns[column]) || name == "t";
    if (profile.is_date() || (profile.is_numeric() && is_timestamp_name) ||
        (profile.is_numeric() && may_be_unix_time &&
         (are_unix_times(profile.numbers) || !find_compact_date_format(profile.numbers).empty()))) {
      times.push_back(column);
    } else if (has_events && is_generic_name && profile.is_numeric()) {
      unclear.push_back(column);
    }
  }
  if (times.size() == 1) return times[0];
  if (times.empty() && unclear.empty()) return std::nullopt;
  fail(
      "{}: column {} may hold the time of each row; specify it with {} to train on the past only, or specify "
      "{}",
      table.name, format_column_list(table, times.empty() ? unclear : times), "time-column"_option,
      "time-column"_option.with_value("none"));
}

std::string detect_date_format(const Table& table, int column, const std::string& requested) {
  if (!requested.empty()) return requested;
  const ColumnProfile profile = profile_sample(table, column);
  if (profile.type == ValueType::timestamp) return "";
  if (profile.dates.count_dates() == 0) return find_compact_date_format(profile.numbers);
  DateDetector dates = profile.dates;
  // In a file that is sorted by time, the first day above 12 may come long after the first batch.
  if (dates.is_ambiguous()) {
    for_each_batch(table, {column}, [&](const RowBatch& rows) {
      for (int64_t row = 0; row < rows.size() && dates.is_ambiguous(); ++row)
        dates.add(rows.columns[column][row]);
    });
  }
  return dates.choose_format(fmt::format("{}, column {}", table.name, table.format_column_name(column)))
      .format;
}

void read_times(const Table& table, const RowBatch& rows, int column, std::string_view date_format,
                bool allows_missing, std::vector<Time>& times) {
  for (int64_t row = 0; row < rows.size(); ++row) {
    const std::optional<Time> time = read_time(rows.columns[column], row, date_format);
    if (!time || (time == kNoTime && !allows_missing)) {
      fail("{}: {} is not a time; correct it, or see {} and {}",
           table.format_cell_location(rows.row_numbers[row], column),
           quote_for_message(rows.columns[column][row]), "date-format"_option, "time-column"_option);
    }
    times.push_back(*time);
  }
}

}  // namespace shardsage::ingest
