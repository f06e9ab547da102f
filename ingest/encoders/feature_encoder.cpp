#include <shardsage/base/parallel.h>
#include <shardsage/ingest/encoders/dates.h>
#include <shardsage/ingest/encoders/feature_encoder.h>
#include <shardsage/ingest/encoders/lists.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>

#include <cmath>
#include <numbers>

namespace shardsage::ingest {
namespace {

enum class CellStatus { valid, missing, invalid };

bool is_in_float_range(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

CellStatus encode_number(const ColumnEncoding& encoding, const Column& column, int64_t row, float* out) {
  std::optional<double> number;
  if (column.is_numeric()) {
    number = column.get_number(row);
    if (std::isnan(*number)) return CellStatus::missing;
  } else {
    const std::string_view cell = column[row];
    if (is_missing(cell)) return CellStatus::missing;
    number = parse_number(cell);
    if (!number && encoding.is_formatted) number = parse_formatted_number(cell);
    if (!number) number = parse_bool(cell);
  }
  if (!number || !is_in_float_range(*number)) return CellStatus::invalid;
  const double feature = encoding.transform.apply(*number);
  if (!is_in_float_range(feature)) return CellStatus::invalid;
  *out = static_cast<float>(feature);
  return CellStatus::valid;
}

CellStatus encode_timestamp(const ColumnEncoding& encoding, const Column& column, int64_t row, float* out) {
  const std::optional<Time> time = read_time(column, row, encoding.date_format);
  if (!time) return CellStatus::invalid;
  if (time == kNoTime) return CellStatus::missing;
  const double days = static_cast<double>(*time) / kMicrosecondsPerDay;
  *out++ = static_cast<float>(encoding.transform.apply(days));
  for (const double period : encoding.periods) {
    const auto angle = static_cast<float>(2 * std::numbers::pi * (days / period - std::floor(days / period)));
    *out++ = std::sin(angle);
    *out++ = std::cos(angle);
  }
  return CellStatus::valid;
}

CellStatus encode_vector(const ColumnEncoding& encoding, const Column& column, int64_t row, float* out) {
  if (column.is_null(row) || (column.type == ValueType::text && is_missing(column[row])))
    return CellStatus::missing;
  thread_local std::vector<double> values;
  if (!read_vector(column, row, values) ||
      std::ssize(values) != encoding.dimension - int{encoding.has_missing_indicator} ||
      !std::ranges::all_of(values, is_in_float_range))
    return CellStatus::invalid;
  std::ranges::copy(values, out);
  return CellStatus::valid;
}

std::string describe_expected_value(const ColumnEncoding& encoding) {
  if (encoding.kind == EncoderKind::number) return "a finite number";
  if (encoding.kind == EncoderKind::timestamp) return "a date like those in the other rows";
  return fmt::format("a vector of {} finite numbers (the lists must not differ in length)",
                     encoding.dimension - int{encoding.has_missing_indicator});
}

std::string_view describe_encoder(const ColumnEncoding& encoding) {
  if (encoding.kind == EncoderKind::number && encoding.transform.scale != 0) return "number, compressed";
  return get_name(encoding.kind);
}

}  // namespace

FeatureEncoder::FeatureEncoder(const Table& table, std::vector<int> columns,
                               std::vector<ColumnEncoding> encodings)
    : table_(table), columns_(std::move(columns)), missing_counts_(columns_.size()) {
  for (const ColumnEncoding& encoding : rows_->encodings = std::move(encodings)) {
    const bool is_dense = encoding.kind == EncoderKind::number || encoding.kind == EncoderKind::timestamp ||
                          encoding.kind == EncoderKind::vector;
    rows_->category_encoders.push_back(is_dense ? nullptr : std::make_unique<CategoryEncoder>());
    rows_->offsets.push_back(rows_->offsets.back() + (is_dense ? encoding.dimension : 0));
  }
  check_feature_count(table.name, rows_->offsets.back());
}

std::string FeatureEncoder::format_origin(size_t index) const {
  return fmt::format("{}, column {}", table_.name, table_.format_column_name(columns_[index]));
}

void FeatureEncoder::encode_rows(size_t index, const RowBatch& rows, int64_t begin, int64_t end, float* out) {
  const ColumnEncoding& encoding = rows_->encodings[index];
  const Column& column = rows.columns[columns_[index]];
  const auto encode_cell = encoding.kind == EncoderKind::number      ? encode_number
                           : encoding.kind == EncoderKind::timestamp ? encode_timestamp
                                                                     : encode_vector;
  for (int64_t row = begin; row < end; ++row, out += rows_->offsets.back()) {
    const CellStatus status = encode_cell(encoding, column, row, out);
    if (status == CellStatus::invalid) {
      fail("{}: {} is not {}; correct it, or specify {} or {}",
           table_.format_cell_location(rows.row_numbers[row], columns_[index]),
           quote_for_message(column[row]), describe_expected_value(encoding), "column-types"_option,
           "exclude-columns"_option);
    }
    if (status == CellStatus::valid) continue;
    ++missing_counts_[index];
    if (encoding.has_missing_indicator) out[encoding.dimension - 1] = 1;
  }
}

void FeatureEncoder::add(const RowBatch& rows) {
  const int64_t stored_dimension = rows_->offsets.back();
  // Rows are encoded in chunks to bound the buffer size: a cell that is too short for its column's vector
  // dimension is detected only when it is encoded.
  const int64_t chunk_rows = std::max<int64_t>(1, (1 << 20) / std::max<int64_t>(1, stored_dimension));
  for (int64_t begin = 0; begin < rows.size(); begin += chunk_rows) {
    const int64_t end = std::min(rows.size(), begin + chunk_rows);
    std::vector<float> values((end - begin) * stored_dimension);
    // In a wide table, a task covers whole cache lines of each row.
    parallel_for(std::ssize(columns_), columns_.size() < 32 ? 1 : 16, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        if (!rows_->category_encoders[i]) {
          encode_rows(i, rows, begin, end, values.data() + rows_->offsets[i]);
        } else if (begin == 0) {
          rows_->category_encoders[i]->add(rows_->encodings[i], rows.columns[columns_[i]]);
        }
      }
    });
    rows_->spool.append(values);
  }
}

void FeatureEncoder::fit_categories(const FitInput& input) {
  parallel_tasks(std::ssize(columns_), [&](int64_t i) {
    if (rows_->category_encoders[i])
      rows_->category_encoders[i]->fit(rows_->encodings[i], input, format_origin(i));
  });
}

Features FeatureEncoder::finish(std::vector<uint8_t> folds, std::vector<std::string>& notes) {
  int64_t dimension = 0;
  std::map<std::string_view, std::vector<int>> columns_by_encoder;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const ColumnEncoding& encoding = rows_->encodings[i];
    const std::string name = table_.format_column_name(columns_[i]);
    dimension += encoding.dimension;
    columns_by_encoder[describe_encoder(encoding)].push_back(columns_[i]);
    if (missing_counts_[i] > 0) {
      notes.push_back(fmt::format("column {}: {} missing values are imputed{}", name, missing_counts_[i],
                                  encoding.has_missing_indicator ? ", with an indicator" : ""));
    }
    if (!rows_->category_encoders[i]) continue;
    if (const int64_t unknown_count = rows_->category_encoders[i]->finish(encoding, format_origin(i)))
      notes.push_back(fmt::format("check column {}: {} values of unseen categories are encoded as zeros",
                                  name, unknown_count));
    if (const auto pair = find_similar_names(encoding.categories)) {
      notes.push_back(
          fmt::format("check column {}: {} and {} look alike but are treated as distinct categories", name,
                      quote_for_message(pair->first), quote_for_message(pair->second)));
    }
  }
  for (const auto& [encoder, columns] : columns_by_encoder)
    notes.push_back(fmt::format("features, {}: column {}", encoder, format_column_list(table_, columns)));
  check_feature_count(table_.name, dimension);
  if (dimension == 0) return {};
  rows_->folds = std::move(folds);
  return {dimension, [rows = rows_, dimension](int64_t first_row, std::span<float> out) {
            rows->read(first_row, dimension, out);
          }};
}

void FeatureEncoder::EncodedRows::read(int64_t first_row, int64_t dimension, std::span<float> out) const {
  const int64_t stored_dimension = offsets.back();
  const int64_t first_byte = first_row * stored_dimension * int64_t{sizeof(float)};
  if (stored_dimension == dimension) return spool.read(first_byte, std::as_writable_bytes(out));
  const int64_t row_count = std::ssize(out) / dimension;
  std::vector<float> stored(row_count * stored_dimension);
  spool.read(first_byte, std::as_writable_bytes(std::span(stored)));
  std::ranges::fill(out, 0.0F);
  float* destination = out.data();
  for (int64_t row = 0; row < row_count; ++row) {
    const int fold = folds.empty() ? 0 : folds[first_row + row];
    for (size_t i = 0; i < encodings.size(); destination += encodings[i++].dimension) {
      if (category_encoders[i]) {
        category_encoders[i]->expand_row(encodings[i], first_row + row, fold, destination);
      } else {
        std::copy_n(&stored[row * stored_dimension + offsets[i]], encodings[i].dimension, destination);
      }
    }
  }
}

}  // namespace shardsage::ingest
