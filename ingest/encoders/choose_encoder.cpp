#include <shardsage/base/error.h>
#include <shardsage/ingest/encoders/choose_encoder.h>
#include <shardsage/ingest/encoders/lists.h>
#include <shardsage/ingest/tables/column_names.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>

#include <bit>
#include <cmath>

namespace shardsage::ingest {
namespace {

// Whether integers are codes, such as merchant categories 5411 and 7995: a few values of equal length that
// repeat, lie far apart, and are not round amounts.
bool are_integer_codes(const NumberStatistics& numbers) {
  std::vector<double> values = numbers.make_sorted_sample();
  const size_t sample_size = values.size();
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values.size() >= 3 && sample_size >= 10 * values.size() && numbers.min() >= 100 &&
         std::floor(std::log10(numbers.min())) == std::floor(std::log10(numbers.max())) &&
         numbers.max() - numbers.min() > 20.0 * static_cast<double>(values.size()) &&
         std::ranges::any_of(values, [](double value) { return std::fmod(value, 5) != 0; });
}

EncoderChoice choose_numeric_encoder(std::string_view name, const ColumnProfile& profile, bool is_requested) {
  constexpr int64_t kMinRowNumberCount = 50;
  const NumberStatistics& numbers = profile.numbers;
  if (is_time_name(name) && (are_unix_times(numbers) || !find_compact_date_format(numbers).empty()))
    return {EncoderKind::timestamp};
  if (!numbers.is_integral() || profile.number_count < profile.value_count) return {EncoderKind::number};
  if (!is_requested && numbers.is_consecutive() && numbers.count() == profile.row_count &&
      numbers.count() > kMinRowNumberCount)
    return {EncoderKind::ignore, "row numbers"};
  if (is_code_name(name)) {
    if (!profile.is_mostly_unique()) return {EncoderKind::category};
    return is_requested ? EncoderChoice{EncoderKind::number} : EncoderChoice{EncoderKind::ignore, "ids"};
  }
  if (!is_requested && may_be_id_name(name) && profile.is_mostly_unique())
    return {EncoderKind::ignore, "ids"};
  // Months and hours are zero-padded too, but have two digits.
  const bool is_code = (profile.zero_padded_count > 0 && numbers.max() >= 100) || are_integer_codes(numbers);
  return {is_code ? EncoderKind::category : EncoderKind::number};
}

bool has_list_cells(const ColumnProfile& profile, bool split_on_commas) {
  const Cells examples(profile.examples.begin(), profile.examples.end());
  const auto list_count = std::ranges::count_if(examples, [&](std::string_view cell) {
    return cell.starts_with('[') || split_list(cell, split_on_commas).size() > 1;
  });
  return 4 * list_count >= std::ssize(examples) && are_lists(examples, split_on_commas);
}

// Whether a comma has several readings: 1,5 may be the number 1.5 or the vector [1, 5], unless the column's
// name indicates a vector, and 1,250 is 1250 only beside numbers with a decimal point or a currency symbol.
bool has_ambiguous_commas(const ColumnProfile& profile, std::string_view name, EncoderKind kind) {
  if (kind == EncoderKind::number) return profile.comma_number_count > 0 && !profile.has_decimal_point;
  const int64_t ambiguous_count = std::max(profile.comma_number_count, profile.grouped_number_count);
  return kind == EncoderKind::vector && ambiguous_count > 0 &&
         (profile.number_count > 0 || (ambiguous_count == profile.value_count && !is_vector_name(name)));
}

void fit_timestamp(const std::string& origin, const ColumnProfile& profile, ColumnEncoding& encoding) {
  NumberStatistics days = profile.numbers;
  if (profile.dates.count_dates() > 0) {
    const DateDetector::Candidate& candidate = profile.dates.choose_format(origin);
    encoding.date_format = candidate.format;
    days = candidate.days;
  } else if (profile.type != ValueType::timestamp) {
    encoding.date_format = find_compact_date_format(profile.numbers);
    const Column sample{.type = ValueType::real, .reals = profile.numbers.make_sorted_sample()};
    days = {};
    for (int64_t row = 0; row < sample.size(); ++row) {
      if (const std::optional<Time> time = read_time(sample, row, encoding.date_format))
        days.add(static_cast<double>(*time) / kMicrosecondsPerDay);
    }
  }
  encoding.transform = fit_number_transform(days);
  // A cycle that the training data does not repeat would only restate the linear feature, and extrapolate
  // badly.
  for (const double period : {1.0, 7.0, 365.2425}) {
    if (days.max() - days.min() >= 1.5 * period && (period > 1 || !days.is_integral()))
      encoding.periods.push_back(period);
  }
  encoding.dimension = 1 + 2 * std::ssize(encoding.periods);
}

}  // namespace

EncoderChoice choose_encoder(const Table& table, int column, const ColumnProfile& profile,
                             bool is_requested) {
  constexpr int64_t kMinMeanWordCount = 3;
  const std::string& name = table.columns[column];
  if (profile.value_count == 0) return {EncoderKind::ignore, "empty"};
  if (profile.type == ValueType::other) return {EncoderKind::ignore, "a type without an encoder"};
  if (table.categorical_columns.contains(column)) return {EncoderKind::category};
  if (profile.is_date()) return {EncoderKind::timestamp};
  // Integer lists of varying length are sets of indices. One odd length among equal ones is a malformed row.
  const bool has_varying_lengths =
      10 * profile.same_dimension_count < 7 * (profile.vector_count + profile.number_count);
  const bool are_all_lists = profile.vector_count + profile.number_count == profile.value_count;
  if (profile.is_vector() && profile.has_integer_vectors && has_varying_lengths && are_all_lists &&
      profile.comma_number_count < profile.vector_count)
    return {EncoderKind::multi_category};
  if (profile.is_vector()) return {EncoderKind::vector};
  if (profile.type == ValueType::list) return {EncoderKind::multi_category};
  if (profile.is_numeric()) return choose_numeric_encoder(name, profile, is_requested);
  const bool is_unique = profile.is_mostly_unique();
  const bool is_long = profile.word_count >= kMinMeanWordCount * profile.value_count;
  if (has_list_cells(profile, false) || has_list_cells(profile, true)) return {EncoderKind::multi_category};
  if (is_long && 4 * profile.distinct.estimate() > profile.value_count && profile.value_count > 20)
    return {EncoderKind::text};
  if (!is_unique || is_requested) return {EncoderKind::category};
  return {EncoderKind::ignore, is_code_name(name) ? "ids" : "unique values"};
}

ColumnEncoding fit_encoding(const Table& table, int column, const ColumnProfile& profile, EncoderKind kind,
                            bool indicates_missing) {
  ColumnEncoding encoding{.name = table.columns[column], .kind = kind};
  if (has_ambiguous_commas(profile, encoding.name, kind)) {
    fail("{}: {} is ambiguous; write a number like 1234.5 and a vector like [1, 2], or specify {}",
         table.format_cell_location(profile.first_non_numeric.row_number, column),
         quote_for_message(profile.first_non_numeric.text), "column-types"_option);
  }
  if (kind == EncoderKind::number) {
    encoding.transform = fit_number_transform(profile.numbers);
    encoding.is_formatted = profile.formatted_number_count > 0;
  } else if (kind == EncoderKind::timestamp) {
    fit_timestamp(fmt::format("{}, column {}", table.name, table.format_column_name(column)), profile,
                  encoding);
  } else if (kind == EncoderKind::vector) {
    encoding.dimension = std::max<int64_t>(1, profile.vector_dimension);
  } else {
    encoding.splits_on_commas = kind == EncoderKind::multi_category && !has_list_cells(profile, false);
    // The buckets of hashed tokens. More than one for 64 rows would be fitted to noise.
    encoding.dimension = std::clamp<int64_t>(std::bit_ceil<uint64_t>(profile.value_count / 64), 16, 512);
    return encoding;
  }
  encoding.has_missing_indicator = indicates_missing && profile.value_count < profile.row_count;
  encoding.dimension += int{encoding.has_missing_indicator};
  return encoding;
}

}  // namespace shardsage::ingest
