#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <shardsage/io/arrow/columns.h>
#include <shardsage/io/arrow/source_file.h>
#include <shardsage/io/arrow/status.h>
#include <shardsage/io/parquet.h>
#include <shardsage/io/utf.h>

#include <nlohmann/json.hpp>
#include <numeric>

namespace shardsage::ingest {
namespace {

// pandas stores a RangeIndex only in the file's metadata. It becomes the table's last column.
struct RangeIndex {
  int64_t start = 0;
  int64_t step = 1;
};

// Limits the values in a batch, which for a list column are many per row.
int64_t choose_batch_rows(const parquet::FileMetaData& metadata) {
  constexpr double kBatchValues = 1 << 18;
  if (metadata.num_row_groups() == 0) return 1;
  const auto row_group = metadata.RowGroup(0);
  double value_count = 0;
  for (int column = 0; column < row_group->num_columns(); ++column)
    value_count += static_cast<double>(row_group->ColumnChunk(column)->num_values());
  const double values_per_row = value_count / std::max<double>(1, row_group->num_rows());
  return std::clamp(kBatchValues / std::max(1.0, values_per_row), 1.0, 32768.0);
}

std::shared_ptr<parquet::arrow::FileReader> open_parquet_reader(const ByteSource& source) {
  parquet::ReaderProperties reader_properties;
  reader_properties.enable_buffered_stream();
  parquet::ArrowReaderProperties arrow_properties;
  arrow_properties.set_pre_buffer(false);
  arrow_properties.set_arrow_extensions_enabled(true);
  // Spark's INT96 timestamps overflow in nanoseconds beyond the year 2262.
  arrow_properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  parquet::arrow::FileReaderBuilder builder;
  check_status(builder.Open(std::make_shared<ByteSourceFile>(source), reader_properties),
               "read " + source.name);
  try {
    arrow_properties.set_batch_size(choose_batch_rows(*builder.raw_reader()->metadata()));
  } catch (const parquet::ParquetException& error) {
    fail("cannot read {}: {}", source.name, error.what());
  }
  return value_or_fail(builder.properties(arrow_properties)->Build(), "read " + source.name);
}

void collect_leaf_columns(const parquet::arrow::SchemaField& field, std::vector<int>& leaf_columns) {
  if (field.is_leaf()) leaf_columns.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) collect_leaf_columns(child, leaf_columns);
}

RowBatchReader make_parquet_batch_reader(const ByteSource& source, std::vector<int> requested_columns,
                                         std::optional<RangeIndex> range) {
  const auto reader = open_parquet_reader(source);
  const auto& fields = reader->manifest().schema_fields;
  std::erase(requested_columns, std::ssize(fields));
  if (requested_columns.empty()) requested_columns = {0};
  std::ranges::sort(requested_columns);
  requested_columns.erase(std::ranges::unique(requested_columns).begin(), requested_columns.end());
  const std::string action = "read " + source.name;
  std::vector<int> leaf_columns;
  for (const int column : requested_columns) collect_leaf_columns(fields[column], leaf_columns);
  std::vector<int> row_groups(reader->num_row_groups());
  std::iota(row_groups.begin(), row_groups.end(), 0);
  const std::shared_ptr batches =
      value_or_fail(reader->GetRecordBatchReader(row_groups, leaf_columns), action);
  return [=, first_row = int64_t{0}]() mutable -> std::optional<RowBatch> {
    const std::shared_ptr<arrow::RecordBatch> batch = value_or_fail(batches->Next(), action);
    if (!batch) return std::nullopt;
    check_status(batch->ValidateFull(), action);
    RowBatch rows = make_row_batch(first_row + 1, batch->num_rows(), reader->manifest().schema_fields.size());
    for (int i = 0; i < batch->num_columns(); ++i)
      rows.columns[requested_columns[i]] = convert_array(batch->column(i));
    if (range) {
      Column& index = rows.columns.emplace_back(Column{.type = ValueType::integer});
      for (int64_t row = first_row; row < first_row + rows.size(); ++row)
        index.integers.push_back(range->start + row * range->step);
    }
    first_row += rows.size();
    return rows;
  };
}

// The metadata is stale if another tool has filtered the rows, so the range must have the file's length.
std::optional<RangeIndex> parse_range_index(const nlohmann::json& index, int64_t row_count) {
  const auto is_bounded = [&](const char* key) {
    return index.contains(key) && index[key].is_number_integer() &&
           std::abs(index[key].get<double>()) < 0x1p61;
  };
  if (!is_bounded("start") || !is_bounded("stop") || !is_bounded("step") || index["step"] == 0) return {};
  const RangeIndex range{index["start"], index["step"]};
  const int64_t distance = index["stop"].get<int64_t>() - range.start;
  if ((distance + range.step - (range.step > 0 ? 1 : -1)) / range.step != row_count) return {};
  return range;
}

std::optional<RangeIndex> apply_pandas_metadata(const parquet::FileMetaData& metadata, Table& table) {
  if (!metadata.key_value_metadata()) return {};
  const auto pandas = nlohmann::json::parse(metadata.key_value_metadata()->Get("pandas").ValueOr(""), nullptr,
                                            /*allow_exceptions=*/false);
  if (!pandas.is_object()) return {};
  const auto insert_column = [&](const nlohmann::json& name, std::set<int>& columns) {
    if (!name.is_string()) return;
    const auto found = std::ranges::find(table.columns, name.get_ref<const std::string&>());
    if (found != table.columns.end()) columns.insert(static_cast<int>(found - table.columns.begin()));
  };
  for (const nlohmann::json& column : pandas.value("columns", nlohmann::json())) {
    if (column.contains("field_name") && column.value("pandas_type", nlohmann::json()) == "categorical")
      insert_column(column["field_name"], table.categorical_columns);
  }
  for (const nlohmann::json& index : pandas.value("index_columns", nlohmann::json())) {
    insert_column(index, table.index_columns);
    const std::optional<RangeIndex> range = parse_range_index(index, metadata.num_rows());
    if (!range) continue;
    const nlohmann::json name = index.value("name", nlohmann::json());
    if (!name.is_string() && range->start == 0 && range->step == 1) return {};
    if (name.is_string() && std::ranges::count(table.columns, name.get<std::string>()) > 0) return {};
    table.index_columns.insert(std::ssize(table.columns));
    table.columns.push_back(name.is_string() ? name.get<std::string>() : "__index_level_0__");
    return range;
  }
  return {};
}

}  // namespace

Table open_parquet(const ByteSource& source) {
  Table table{.name = source.name, .has_header = true, .format = "Parquet"};
  const auto reader = open_parquet_reader(source);
  for (const parquet::arrow::SchemaField& column : reader->manifest().schema_fields) {
    require(is_utf8(column.field->name()), "{} has a column name that is not UTF-8", source.name);
    table.columns.push_back(column.field->name());
  }
  require(!table.columns.empty() && std::ssize(table.columns) <= kMaxColumns,
          "{} has {} columns; expected 1 to {}", source.name, table.columns.size(), kMaxColumns);
  const std::optional<RangeIndex> range = apply_pandas_metadata(*reader->parquet_reader()->metadata(), table);
  table.open = [source, range](const std::vector<int>& requested_columns) {
    return make_parquet_batch_reader(source, requested_columns, range);
  };
  return table;
}

}  // namespace shardsage::ingest
