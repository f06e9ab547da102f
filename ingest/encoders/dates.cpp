#include <shardsage/base/error.h>
#include <shardsage/ingest/encoders/dates.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>

#include <algorithm>
#include <cmath>

namespace shardsage::ingest {

void DateDetector::add(std::string_view cell) {
  // After this many cells, a format that has parsed less than a quarter of them is no longer tried.
  constexpr int64_t kTrialCellCount = 64;
  if (cell_count_++ == 0) {
    for (const std::string_view format : kDateFormats) candidates_.push_back({std::string(format)});
    if (!requested_format_.empty() && requested_format_ != kDateFormats[0])
      candidates_ = {candidates_[0], {requested_format_}};
  }
  for (Candidate& candidate : candidates_) {
    const std::optional<Time> time = parse_date(cell, candidate.format);
    if (!time) continue;
    candidate.days.add(static_cast<double>(*time) / kMicrosecondsPerDay);
    if (first_date_.empty()) first_date_ = cell;
  }
  if (cell_count_ % kTrialCellCount == 0)
    std::erase_if(candidates_,
                  [&](const Candidate& candidate) { return 4 * candidate.days.count() < cell_count_; });
}

int64_t DateDetector::count_dates() const {
  int64_t count = 0;
  for (const Candidate& candidate : candidates_) count = std::max(count, candidate.days.count());
  return count;
}

bool DateDetector::is_ambiguous() const {
  const auto is_best = [count = count_dates()](const Candidate& other) {
    return other.days.count() == count;
  };
  return count_dates() > 0 && std::ranges::count_if(candidates_, is_best) > 1;
}

const DateDetector::Candidate& DateDetector::choose_format(std::string_view origin) const {
  const auto is_best = [count = count_dates()](const Candidate& other) {
    return other.days.count() == count;
  };
  const auto best = std::ranges::find_if(candidates_, is_best);
  if (is_ambiguous()) {
    fail("{}: the dates, such as {}, could have the day or the month first; specify {} or {}", origin,
         quote_for_message(first_date_), "date-format"_option.with_value(best->format),
         "date-format"_option.with_value(std::find_if(best + 1, candidates_.end(), is_best)->format));
  }
  return *best;
}

bool are_unix_times(const NumberStatistics& numbers) {
  return numbers.count() > 0 && std::ranges::any_of(std::array{1.0, 1e3, 1e6, 1e9}, [&](double units) {
           return numbers.min() >= 4.7e8 * units && numbers.max() <= 4.1e9 * units;
         });
}

std::string find_compact_date_format(const NumberStatistics& numbers) {
  if (numbers.count() == 0 || !numbers.is_integral()) return "";
  for (const auto& [format, year_unit] : {std::pair("%Y%m", 1e2), {"%Y%m%d", 1e4}, {"%Y%m%d%H%M%S", 1e10}}) {
    const auto is_date = [date_format = format](double number) {
      return parse_date(fmt::format("{:.0f}", number), date_format).has_value();
    };
    if (numbers.min() > 1900 * year_unit && numbers.max() < 2100 * year_unit &&
        std::ranges::all_of(numbers.make_sorted_sample(), is_date))
      return format;
  }
  return "";
}

std::optional<Time> read_time(const Column& column, int64_t row, std::string_view date_format) {
  if (column.is_null(row)) return kNoTime;
  if (column.type == ValueType::timestamp) return column.integers[row];
  if (date_format.empty() && column.type == ValueType::integer)
    return convert_unix_time(column.integers[row]);
  const std::string_view cell = column[row];
  // pandas and MySQL have their own markers for a missing date.
  if (is_missing(cell) || cell == "NaT" || cell.starts_with("0000-00-00")) return kNoTime;
  if (!date_format.empty()) {
    const std::optional<Time> time = parse_date(cell, date_format);
    return time ? time : parse_date(cell);
  }
  if (const std::optional<int64_t> number = parse_integer(cell)) return convert_unix_time(*number);
  const std::optional<double> number = parse_number(cell);
  return number ? convert_unix_time(*number) : parse_date(cell);
}

}  // namespace shardsage::ingest
