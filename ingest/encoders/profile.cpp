#include <shardsage/base/checksum.h>
#include <shardsage/ingest/encoders/lists.h>
#include <shardsage/ingest/encoders/profile.h>
#include <shardsage/io/cells.h>

#include <cmath>

namespace shardsage::ingest {
namespace {

constexpr size_t kSmallestHashCount = 2048;

}  // namespace

void DistinctCounter::add(std::string_view value) {
  const uint64_t hash = compute_checksum(value);
  if (smallest_hashes_.size() == kSmallestHashCount && hash >= *smallest_hashes_.rbegin()) return;
  smallest_hashes_.insert(hash);
  if (smallest_hashes_.size() > kSmallestHashCount) smallest_hashes_.erase(std::prev(smallest_hashes_.end()));
}

int64_t DistinctCounter::estimate() const {
  if (smallest_hashes_.size() < kSmallestHashCount) return std::ssize(smallest_hashes_);
  return std::llround((kSmallestHashCount - 1) * 0x1p64 / static_cast<double>(*smallest_hashes_.rbegin()));
}

void ColumnProfile::add(const RowBatch& rows, int column_index, std::span<const uint8_t> is_included) {
  const Column& column = rows.columns[column_index];
  type = column.type;
  std::vector<double> values;
  for (int64_t row = 0; row < rows.size(); ++row) {
    if (!is_included.empty() && is_included[row] == 0) continue;
    ++row_count;
    if (column.is_null(row) || (type == ValueType::real && std::isnan(column.reals[row]))) continue;
    if (type == ValueType::text) {
      add_text(column.cells[row], rows.row_numbers[row]);
      continue;
    }
    ++value_count;
    if (column.is_numeric()) {
      ++number_count;
      add_number(column.get_number(row));
      if (counts_distinct_numbers) distinct.add(column[row]);
    } else if (type == ValueType::timestamp) {
      add_number(static_cast<double>(column.integers[row]) / kMicrosecondsPerDay);
    } else if (type == ValueType::list && read_vector(column, row, values)) {
      add_vector(values);
    }
  }
}

void ColumnProfile::add_number(double value) {
  if (std::abs(value) <= std::numeric_limits<float>::max()) numbers.add(value);
}

void ColumnProfile::add_vector(const std::vector<double>& values) {
  if (vector_count++ == 0) vector_dimension = std::ssize(values);
  same_dimension_count += int{std::ssize(values) == vector_dimension};
  has_integer_vectors = has_integer_vectors &&
                        std::ranges::all_of(values, [](double value) { return value == std::trunc(value); });
}

void ColumnProfile::add_text(std::string_view cell, int64_t row_number) {
  constexpr size_t kMaxExamples = 1000;
  constexpr size_t kMaxExampleBytes = 1000;
  if (is_missing(cell)) return;
  ++value_count;
  if (const std::optional<double> number = parse_number(cell)) {
    ++number_count;
    zero_padded_count += int{cell.size() > 1 && cell[0] == '0' && is_digit(cell[1])};
    has_decimal_point = has_decimal_point || cell.find('.') != cell.npos;
    add_number(*number);
    if (counts_distinct_numbers || !examples.empty()) distinct.add(cell);
    return;
  }
  if (first_non_numeric.row_number == 0) first_non_numeric = {row_number, std::string(cell)};
  distinct.add(cell);
  dates.add(cell);
  const std::string_view example = cell.substr(0, kMaxExampleBytes);
  if (examples.size() < kMaxExamples && !examples.contains(example)) examples.emplace(example);
  word_count += 1 + std::ranges::count(cell, ' ');
  if (std::ranges::none_of(cell, is_digit)) {
    const std::optional<bool> boolean = cell.size() <= 5 ? parse_bool(cell) : std::nullopt;
    bool_count += int{boolean.has_value()};
    if (boolean) add_number(*boolean ? 1 : 0);
    return;
  }
  // Once most cells have proved to be other text, none can make the column numeric in practice.
  if (value_count > 1000 &&
      10 * (number_count + formatted_number_count + grouped_number_count + vector_count) < value_count)
    return;
  comma_number_count += int{is_comma_number(cell)};
  grouped_number_count += int{is_grouped_number(cell)};
  if (const std::optional<double> number = parse_formatted_number(cell)) {
    ++formatted_number_count;
    has_decimal_point = has_decimal_point || cell.find('.') != cell.npos;
    add_number(*number);
    return;
  }
  thread_local std::vector<double> values;
  if (parse_vector(cell, values)) add_vector(values);
}

bool ColumnProfile::is_mostly_unique() const {
  const auto distinct_fraction = static_cast<double>(distinct.estimate()) / static_cast<double>(value_count);
  if (value_count <= 20) return distinct_fraction >= 1 && value_count > 2;
  return distinct_fraction > (value_count <= 10'000 ? 0.5 : 0.85);
}

ColumnProfile profile_sample(const Table& table, int column, std::string_view date_format) {
  ColumnProfile profile{.counts_distinct_numbers = true, .dates = DateDetector(date_format)};
  profile.add(table.first_batch, column);
  return profile;
}

}  // namespace shardsage::ingest
