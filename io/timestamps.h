// Parses and formats dates and times.
#pragma once

#include <shardsage/base/time.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace shardsage {

inline constexpr Time kMicrosecondsPerDay = 86'400 * kMicrosecondsPerSecond;

// The date formats that are detected in text, for strptime. Each may be followed by a time of day.
inline constexpr std::array<std::string_view, 15> kDateFormats = {
    "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y",  "%d-%m-%Y",     "%m-%d-%Y", "%d/%m/%y",
    "%m/%d/%y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%a, %d %b %Y", "%Y-%m"};

// Parses a date in the strptime format `format`, then an optional time of day and UTC offset, as in
// "2024-03-01T09:30:00.5+01:00" or "3/1/2024 9:30 AM". Without an offset, the time is in UTC.
std::optional<Time> parse_date(std::string_view text, std::string_view format = kDateFormats[0]);

// Converts a Unix time. Its magnitude gives the unit: seconds below 1e11, then milliseconds, microseconds and
// nanoseconds. Returns nullopt if it is out of range.
std::optional<Time> convert_unix_time(double number);
Time convert_unix_time(int64_t number);

// Parses an ISO 8601 date or a Unix time, and fails on other text.
Time parse_time(std::string_view text);

// ISO 8601 in UTC, without the parts that are zero: 2024-03-01, or 2024-03-01T09:30:00.
std::string format_time(Time time);

}  // namespace shardsage
