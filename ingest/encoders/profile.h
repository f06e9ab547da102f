// Statistics of a table's column, collected in one pass, from which its encoder is chosen and fitted.
#pragma once

#include <shardsage/ingest/encoders/dates.h>
#include <shardsage/io/table.h>

#include <unordered_set>

namespace shardsage::ingest {

// Estimates the number of distinct values from the smallest of their hashes (Bar-Yossef et al., 2002). It is
// exact up to 2,048 values, and within about 2% beyond.
class DistinctCounter {
 public:
  void add(std::string_view value);
  int64_t estimate() const;

 private:
  std::set<uint64_t> smallest_hashes_;
};

struct ColumnProfile {
  // Enables heterogeneous lookup by string_view, without constructing a string.
  struct StringHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  struct ExampleCell {
    int64_t row_number = 0;
    std::string text;
  };

  // Whether `distinct` counts numbers too. Otherwise it starts at the first cell that is not a number.
  bool counts_distinct_numbers = false;
  DateDetector dates;

  ValueType type = ValueType::text;
  int64_t row_count = 0;
  // The counts below are of the cells that are not missing values.
  int64_t value_count = 0;
  int64_t number_count = 0;
  int64_t bool_count = 0;
  // Numbers such as $5, 12% and 1,234.5.
  int64_t formatted_number_count = 0;
  // Numbers such as 007, which are codes.
  int64_t zero_padded_count = 0;
  // Cells such as 1,5 and 1,250, in which the comma has several readings; and 1.234,5.
  int64_t comma_number_count = 0;
  int64_t grouped_number_count = 0;
  bool has_decimal_point = false;
  ExampleCell first_non_numeric;

  // Of the finite numbers, of booleans as 0 or 1, and of timestamps in days since the epoch.
  NumberStatistics numbers;

  int64_t vector_count = 0;
  // The length of the first vector, and the number of vectors that have it.
  int64_t vector_dimension = 0;
  int64_t same_dimension_count = 0;
  bool has_integer_vectors = true;

  int64_t word_count = 0;
  DistinctCounter distinct;
  // The first distinct cells that are not numbers.
  std::unordered_set<std::string, StringHash, std::equal_to<>> examples;

  // Adds the rows of the batch for which `is_included` is true, or all if it is empty.
  void add(const RowBatch& rows, int column, std::span<const uint8_t> is_included = {});

  bool is_numeric() const {
    return 2 * (number_count + std::max(formatted_number_count, grouped_number_count)) > value_count ||
           (bool_count > 0 && number_count + bool_count == value_count);
  }
  bool is_vector() const { return !is_numeric() && 2 * vector_count > value_count; }
  bool is_date() const { return type == ValueType::timestamp || 2 * dates.count_dates() > value_count; }
  // Whether too few values repeat for the column to be a category.
  bool is_mostly_unique() const;

 private:
  void add_number(double value);
  void add_vector(const std::vector<double>& values);
  void add_text(std::string_view cell, int64_t row_number);
};

// Profiles the column in the table's first batch.
ColumnProfile profile_sample(const Table& table, int column, std::string_view date_format = "");

}  // namespace shardsage::ingest
