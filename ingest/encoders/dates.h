// Detects the format of a column of dates, and reads times from a column of any type.
#pragma once

#include <shardsage/ingest/encoders/number_statistics.h>
#include <shardsage/io/column.h>
#include <shardsage/io/timestamps.h>

namespace shardsage::ingest {

// Tries each date format on the cells of a column.
class DateDetector {
 public:
  struct Candidate {
    std::string format;
    // Of the cells that the format parses, in days since the epoch.
    NumberStatistics days;
  };

  // If `format` is not empty, it is tried in place of all formats but ISO 8601.
  explicit DateDetector(std::string_view format = "") : requested_format_(format) {}

  // `cell` is not a missing value.
  void add(std::string_view cell);
  int64_t count_dates() const;
  // Whether two formats parse equally many cells, as they do for 01/02/2024.
  bool is_ambiguous() const;
  // Returns the format that parses the most cells. Fails if it is ambiguous, and names `origin`.
  const Candidate& choose_format(std::string_view origin) const;

 private:
  std::string requested_format_;
  std::vector<Candidate> candidates_;
  int64_t cell_count_ = 0;
  std::string first_date_;
};

// Whether the numbers are plausible as Unix times, which here means from 1985 to 2100, in any one unit.
bool are_unix_times(const NumberStatistics& numbers);
// Returns the format of numbers that are dates, such as 202403, 20240301 or 20240301093000, or else "".
std::string find_compact_date_format(const NumberStatistics& numbers);

// Reads a timestamp, a date in `date_format` or ISO 8601, or a Unix time. Returns kNoTime for a missing
// value, and nullopt for an invalid one.
std::optional<Time> read_time(const Column& column, int64_t row, std::string_view date_format);

}  // namespace shardsage::ingest
