#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <fmt/ranges.h>
#include <shardsage/io/arrow/columns.h>
#include <shardsage/io/arrow/status.h>
#include <shardsage/io/timestamps.h>
#include <shardsage/io/utf.h>

#include <algorithm>
#include <limits>
#include <span>

namespace shardsage::ingest {
namespace {

template <class ArrayType>
const ArrayType& cast_array(const arrow::Array& array) {
  return static_cast<const ArrayType&>(array);
}

template <class T>
std::span<const T> get_values(const arrow::Array& array) {
  return {array.data()->GetValues<T>(1), static_cast<size_t>(array.length())};
}

template <class T>
Column convert_numbers(const arrow::Array& array) {
  const std::span<const T> values = get_values<T>(array);
  if constexpr (std::is_integral_v<T>) {
    return {.type = ValueType::integer, .integers = {values.begin(), values.end()}};
  } else {
    return {.type = ValueType::real, .reals = {values.begin(), values.end()}};
  }
}

template <class GetNumber>
Column make_real_column(const arrow::Array& array, const GetNumber& get_number) {
  Column column{.type = ValueType::real, .reals = std::vector<double>(array.length())};
  for (int64_t row = 0; row < array.length(); ++row) column.reals[row] = get_number(row);
  return column;
}

Column format_scalars(const arrow::Array& array, ValueType type) {
  Column column{.type = type};
  column.format_cells(array.length(), [&](int64_t row, std::string& text) {
    if (array.IsValid(row)) text += value_or_fail(array.GetScalar(row), "read a value")->ToString();
  });
  return column;
}

Column convert_uint64(const arrow::Array& array) {
  Column column = convert_numbers<int64_t>(array);
  if (std::ranges::all_of(column.integers, [](int64_t number) { return number >= 0; })) return column;
  Column digits;
  digits.format_cells(array.length(), [&](int64_t row, std::string& text) {
    if (array.IsValid(row)) text += fmt::format_int(get_values<uint64_t>(array)[row]).c_str();
  });
  return digits;
}

double count_units_per_second(arrow::TimeUnit::type unit) { return std::array{1.0, 1e3, 1e6, 1e9}.at(unit); }

template <class T>
Column convert_times(const arrow::Array& array, Time multiplier, Time divisor = 1) {
  // The years 1 to 9999. Files use values beyond them as placeholders for infinity.
  constexpr Time kMaxMagnitude = 3'000'000 * kMicrosecondsPerDay;
  Column column = convert_numbers<T>(array);
  column.type = ValueType::timestamp;
  for (Time& time : column.integers)
    time = std::clamp(time / divisor, -kMaxMagnitude / multiplier, kMaxMagnitude / multiplier) * multiplier;
  return column;
}

template <class T, class DataType>
Column convert_to_seconds(const arrow::Array& array) {
  const double units = count_units_per_second(static_cast<const DataType&>(*array.type()).unit());
  return make_real_column(array, [&](int64_t row) { return get_values<T>(array)[row] / units; });
}

// A decimal without a fraction may be an id with more digits than a double holds.
Column convert_decimals(const arrow::Array& array) {
  const int32_t scale = static_cast<const arrow::DecimalType&>(*array.type()).scale();
  if (scale == 0 || array.type_id() != arrow::Type::DECIMAL128) return format_scalars(array, ValueType::text);
  return make_real_column(array, [&](int64_t row) {
    return arrow::Decimal128(cast_array<arrow::Decimal128Array>(array).GetValue(row)).ToDouble(scale);
  });
}

template <class ArrayType>
Column convert_strings(const std::shared_ptr<arrow::Array>& array) {
  Column column{.cells = Cells(array->length()), .storage = array};
  for (int64_t row = 0; row < array->length(); ++row) {
    if (array->IsValid(row)) column.cells[row] = cast_array<ArrayType>(*array).GetView(row);
  }
  return column;
}

std::string format_hexadecimal(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(bytes)), ""));
}

// Hive and Impala write strings as binary values without an annotation.
template <class ArrayType>
Column convert_binary(const arrow::Array& array) {
  Column column;
  column.format_cells(array.length(), [&](int64_t row, std::string& text) {
    const std::string_view bytes = array.IsValid(row) ? cast_array<ArrayType>(array).GetView(row) : "";
    const auto is_control = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; };
    if (is_utf8(bytes) && std::ranges::none_of(bytes, is_control)) {
      text += bytes;
    } else {
      text += format_hexadecimal(bytes);
    }
  });
  return column;
}

Column convert_uuids(const arrow::Array& array) {
  Column column;
  column.format_cells(array.length(), [&](int64_t row, std::string& text) {
    if (array.IsNull(row)) return;
    std::string digits = format_hexadecimal(cast_array<arrow::FixedSizeBinaryArray>(array).GetView(row));
    for (const int position : {20, 16, 12, 8}) digits.insert(position, "-");
    text += digits;
  });
  return column;
}

// Nested lists, such as the rows of a matrix, are flattened.
template <class ArrayType>
Column convert_lists(const arrow::Array& array) {
  const auto& lists = cast_array<ArrayType>(array);
  Column column{.type = ValueType::list, .items = std::make_shared<Column>(convert_array(lists.values()))};
  for (int64_t row = 0; row <= array.length(); ++row) column.integers.push_back(lists.value_offset(row));
  if (column.items->type != ValueType::list) return column;
  for (int64_t& offset : column.integers) offset = column.items->integers[offset];
  column.items = std::shared_ptr(column.items->items);
  return column;
}

// Spark ML's VectorUDT is a struct of `type` (0 for sparse, 1 for dense), `size`, `indices` and `values`.
bool is_spark_vector(const arrow::DataType& type) {
  const auto has_field = [&](int index, std::string_view name, arrow::Type::type id) {
    return type.field(index)->name() == name && type.field(index)->type()->id() == id;
  };
  return type.num_fields() == 4 && has_field(0, "type", arrow::Type::INT8) &&
         has_field(1, "size", arrow::Type::INT32) && has_field(2, "indices", arrow::Type::LIST) &&
         has_field(3, "values", arrow::Type::LIST);
}

Column convert_spark_vectors(const arrow::StructArray& array) {
  constexpr int64_t kMaxBatchValues = 1 << 28;
  const Column kinds = convert_array(array.field(0));
  const Column sizes = convert_array(array.field(1));
  const Column indices = convert_array(array.field(2));
  const Column values = convert_array(array.field(3));
  require(indices.items->type == ValueType::integer && values.items->type == ValueType::real,
          "a Spark vector has indices or values that are not numbers");
  const auto items = std::make_shared<Column>(Column{.type = ValueType::real});
  Column column{.type = ValueType::list, .integers = {0}, .items = items};
  for (int64_t row = 0; row < array.length(); ++row) {
    const int64_t count = array.IsNull(row) ? 0 : values.integers[row + 1] - values.integers[row];
    const bool is_sparse = array.IsValid(row) && kinds.integers[row] == 0;
    const int64_t size = is_sparse ? sizes.integers[row] : count;
    const int64_t begin = column.integers.back();
    require(size >= 0 && begin + size <= kMaxBatchValues &&
                (!is_sparse || indices.integers[row + 1] - indices.integers[row] == count),
            "a Spark vector of size {} is corrupt or too large", size);
    items->reals.resize(begin + size);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = is_sparse ? indices.items->integers[indices.integers[row] + i] : i;
      require(index >= 0 && index < size, "a Spark vector of size {} has the index {}", size, index);
      items->reals[begin + index] = values.items->reals[values.integers[row] + i];
    }
    column.integers.push_back(begin + size);
  }
  return column;
}

Column decode_dictionary(const arrow::DictionaryArray& array) {
  const auto dictionary = std::make_shared<Column>(convert_array(array.dictionary()));
  Column column{.cells = Cells(array.length()), .storage = dictionary};
  for (int64_t row = 0; row < array.length(); ++row) {
    if (array.IsValid(row)) column.cells[row] = (*dictionary)[array.GetValueIndex(row)];
  }
  return column;
}

Column convert_values(const std::shared_ptr<arrow::Array>& pointer) {
  const arrow::Array& array = *pointer;
  switch (array.type_id()) {
    case arrow::Type::BOOL: {
      Column column{.type = ValueType::boolean, .integers = std::vector<int64_t>(array.length())};
      for (int64_t row = 0; row < array.length(); ++row)
        column.integers[row] = int{cast_array<arrow::BooleanArray>(array).Value(row)};
      return column;
    }
    case arrow::Type::INT8:
      return convert_numbers<int8_t>(array);
    case arrow::Type::UINT8:
      return convert_numbers<uint8_t>(array);
    case arrow::Type::INT16:
      return convert_numbers<int16_t>(array);
    case arrow::Type::UINT16:
      return convert_numbers<uint16_t>(array);
    case arrow::Type::INT32:
      return convert_numbers<int32_t>(array);
    case arrow::Type::UINT32:
      return convert_numbers<uint32_t>(array);
    case arrow::Type::INT64:
      return convert_numbers<int64_t>(array);
    case arrow::Type::UINT64:
      return convert_uint64(array);
    case arrow::Type::HALF_FLOAT:
      return make_real_column(array, [&](int64_t row) {
        return arrow::util::Float16::FromBits(get_values<uint16_t>(array)[row]).ToDouble();
      });
    case arrow::Type::FLOAT:
      return convert_numbers<float>(array);
    case arrow::Type::DOUBLE:
      return convert_numbers<double>(array);
    case arrow::Type::DECIMAL32:
    case arrow::Type::DECIMAL64:
    case arrow::Type::DECIMAL128:
    case arrow::Type::DECIMAL256:
      return convert_decimals(array);
    case arrow::Type::DATE32:
      return convert_times<int32_t>(array, kMicrosecondsPerDay);
    case arrow::Type::DATE64:
      return convert_times<int64_t>(array, 1000);
    case arrow::Type::TIMESTAMP: {
      const auto units = static_cast<Time>(
          count_units_per_second(static_cast<const arrow::TimestampType&>(*array.type()).unit()));
      return convert_times<int64_t>(array, std::max<Time>(1, kMicrosecondsPerSecond / units),
                                    std::max<Time>(1, units / kMicrosecondsPerSecond));
    }
    case arrow::Type::TIME32:
      return convert_to_seconds<int32_t, arrow::TimeType>(array);
    case arrow::Type::TIME64:
      return convert_to_seconds<int64_t, arrow::TimeType>(array);
    case arrow::Type::DURATION:
      return convert_to_seconds<int64_t, arrow::DurationType>(array);
    case arrow::Type::STRING:
      return convert_strings<arrow::StringArray>(pointer);
    case arrow::Type::LARGE_STRING:
      return convert_strings<arrow::LargeStringArray>(pointer);
    case arrow::Type::STRING_VIEW:
      return convert_strings<arrow::StringViewArray>(pointer);
    case arrow::Type::BINARY:
      return convert_binary<arrow::BinaryArray>(array);
    case arrow::Type::LARGE_BINARY:
      return convert_binary<arrow::LargeBinaryArray>(array);
    case arrow::Type::BINARY_VIEW:
      return convert_binary<arrow::BinaryViewArray>(array);
    case arrow::Type::FIXED_SIZE_BINARY:
      return convert_binary<arrow::FixedSizeBinaryArray>(array);
    case arrow::Type::LIST:
      return convert_lists<arrow::ListArray>(array);
    case arrow::Type::LARGE_LIST:
      return convert_lists<arrow::LargeListArray>(array);
    case arrow::Type::FIXED_SIZE_LIST:
      return convert_lists<arrow::FixedSizeListArray>(array);
    case arrow::Type::DICTIONARY:
      return decode_dictionary(cast_array<arrow::DictionaryArray>(array));
    case arrow::Type::EXTENSION: {
      const auto& extension = cast_array<arrow::ExtensionArray>(array);
      return extension.extension_type()->extension_name() == "arrow.uuid"
                 ? convert_uuids(*extension.storage())
                 : convert_array(extension.storage());
    }
    case arrow::Type::STRUCT:
      if (is_spark_vector(*array.type())) return convert_spark_vectors(cast_array<arrow::StructArray>(array));
      [[fallthrough]];
    default:
      return format_scalars(array, ValueType::other);
  }
}

}  // namespace

Column convert_array(const std::shared_ptr<arrow::Array>& array) {
  Column column = convert_values(array);
  if (array->null_count() == 0) return column;
  column.nulls.resize(array->length());
  for (int64_t row = 0; row < array->length(); ++row) {
    if (array->IsValid(row)) continue;
    column.nulls[row] = true;
    if (column.type == ValueType::real) column.reals[row] = std::numeric_limits<double>::quiet_NaN();
  }
  return column;
}

}  // namespace shardsage::ingest
