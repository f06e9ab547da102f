#include <shardsage/base/error.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>
#include <shardsage/io/timestamps.h>

#include <chrono>
#include <cmath>
#include <ctime>

namespace shardsage {
namespace {

using namespace ingest;

bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Returns -1 if `text` does not start with a digit.
int64_t consume_two_digits(std::string_view& text) {
  int64_t number = -1;
  for (int i = 0; i < 2 && !text.empty() && is_digit(text[0]); ++i, text.remove_prefix(1))
    number = std::max<int64_t>(number, 0) * 10 + (text[0] - '0');
  return number;
}

std::optional<Time> parse_utc_offset(std::string_view text) {
  text = trim(text);
  if (text.empty() || text == "Z" || text == "UTC" || text == "GMT") return 0;
  const int64_t sign = consume_prefix(text, "+") ? 1 : consume_prefix(text, "-") ? -1 : 0;
  const int64_t hours = consume_two_digits(text);
  consume_prefix(text, ":");
  const int64_t minutes = text.empty() ? 0 : consume_two_digits(text);
  if (sign == 0 || hours < 0 || hours > 14 || minutes < 0 || minutes > 59 || !text.empty()) return {};
  return sign * (hours * 60 + minutes) * 60 * kMicrosecondsPerSecond;
}

// Returns the time since midnight in UTC.
std::optional<Time> parse_time_of_day(std::string_view text) {
  if (text.empty()) return 0;
  if (!consume_prefix(text, "T") && !consume_prefix(text, " ") && !consume_prefix(text, ", ")) return {};
  int64_t hours = consume_two_digits(text);
  const int64_t minutes = consume_prefix(text, ":") ? consume_two_digits(text) : -1;
  const int64_t seconds = consume_prefix(text, ":") ? consume_two_digits(text) : 0;
  if (hours < 0 || hours > 24 || minutes < 0 || minutes > 59 || seconds < 0 || seconds > 60) return {};
  Time fraction = 0;
  if (consume_prefix(text, ".")) {
    for (Time unit = kMicrosecondsPerSecond / 10; !text.empty() && is_digit(text[0]); unit /= 10) {
      fraction += (text[0] - '0') * unit;
      text.remove_prefix(1);
    }
  }
  text = trim(text);
  if (consume_prefix(text, "AM") || consume_prefix(text, "am")) hours %= 12;
  if (consume_prefix(text, "PM") || consume_prefix(text, "pm")) hours = hours % 12 + 12;
  const std::optional<Time> offset = parse_utc_offset(text);
  if (!offset) return {};
  return ((hours * 60 + minutes) * 60 + seconds) * kMicrosecondsPerSecond + fraction - *offset;
}

}  // namespace

std::optional<Time> parse_date(std::string_view text, std::string_view format) {
  std::array<char, 64> terminated_text{};
  std::array<char, 64> terminated_format{};
  if (text.size() >= terminated_text.size() || format.size() >= terminated_format.size()) return {};
  text.copy(terminated_text.data(), text.size());
  format.copy(terminated_format.data(), format.size());
  std::tm fields{};
  fields.tm_mday = 1;
  const char* end = strptime(terminated_text.data(), terminated_format.data(), &fields);
  const std::chrono::year_month_day date{std::chrono::year(fields.tm_year + 1900),
                                         std::chrono::month(fields.tm_mon + 1),
                                         std::chrono::day(fields.tm_mday)};
  // %Y also matches a year of two digits, which would be read as one in the first century.
  if (end == nullptr || !date.ok() || date.year() < std::chrono::year(1000)) return {};
  const std::optional<Time> time_of_day = parse_time_of_day(text.substr(end - terminated_text.data()));
  if (!time_of_day) return {};
  return std::chrono::sys_days(date).time_since_epoch().count() * kMicrosecondsPerDay + *time_of_day +
         ((fields.tm_hour * 60 + fields.tm_min) * 60 + fields.tm_sec) * kMicrosecondsPerSecond;
}

Time convert_unix_time(int64_t number) {
  const double magnitude = std::abs(static_cast<double>(number));
  if (magnitude < 1e11) return number * kMicrosecondsPerSecond;
  if (magnitude < 1e14) return number * 1000;
  return magnitude < 1e17 ? number : number / 1000;
}

std::optional<Time> convert_unix_time(double number) {
  if (!(std::abs(number) < 9e18)) return {};
  if (std::abs(number) >= 1e11) return convert_unix_time(static_cast<int64_t>(number));
  return std::llround(number * kMicrosecondsPerSecond);
}

Time parse_time(std::string_view text) {
  if (const std::optional<int64_t> number = parse_integer(text)) return convert_unix_time(*number);
  const std::optional<double> number = parse_number(text);
  const std::optional<Time> time = number ? convert_unix_time(*number) : parse_date(text);
  if (!time)
    fail("{} is not a time; expected a date such as 2024-03-01 or 2024-03-01T09:30:00, or a Unix time",
         quote_for_message(text));
  return *time;
}

std::string format_time(Time time) {
  const std::chrono::sys_time<std::chrono::microseconds> point{std::chrono::microseconds(time)};
  const auto midnight = std::chrono::floor<std::chrono::days>(point);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss clock(point - midnight);
  std::string text = fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                                 static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  if (point != midnight) {
    text += fmt::format("T{:02}:{:02}:{:02}", clock.hours().count(), clock.minutes().count(),
                        clock.seconds().count());
  }
  if (clock.subseconds().count() != 0) text += fmt::format(".{:06}", clock.subseconds().count());
  return text;
}

}  // namespace shardsage
