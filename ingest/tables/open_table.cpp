#include <shardsage/base/error.h>
#include <shardsage/ingest/formats/unsupported.h>
#include <shardsage/ingest/tables/csv.h>
#include <shardsage/ingest/tables/open_table.h>
#include <shardsage/io/compression.h>
#include <shardsage/io/npy.h>
#include <shardsage/io/parquet.h>

namespace shardsage::ingest {
namespace {

// Presents an array of ids as a table. Shape (N) gives one column. Shapes (N, 2) and (2, N) give two, as for
// edge arrays.
Table open_npy_table(const NpyArray& array) {
  constexpr int64_t kBatchRows = 1 << 15;
  const bool transposed = array.shape().size() == 2 && array.row_count() == 2;
  const int64_t column_count = transposed ? 2 : array.column_count();
  require(column_count == 1 || column_count == 2,
          "{} has the shape {}; expected (N) for ids, or (2, N) or (N, 2) for pairs", array.name(),
          array.format_shape());
  require(!array.is_bool(), "{} holds booleans; expected ids", array.name());
  const int64_t row_count = array.size() / column_count;
  const auto string_ids = std::make_shared<std::vector<std::string>>();
  const auto integer_ids = std::make_shared<std::vector<int64_t>>();
  if (array.is_text()) {
    *string_ids = array.read_strings();
  } else {
    *integer_ids = array.read_values<int64_t>();
  }
  Table table{.name = array.name(), .columns = {"1", "2"}, .format = "an array"};
  table.columns.resize(column_count);
  table.open = [=](const std::vector<int>&) {
    return [=, begin = int64_t{0}]() mutable -> std::optional<RowBatch> {
      if (begin == row_count) return std::nullopt;
      const int64_t end = std::min(row_count, begin + kBatchRows);
      RowBatch rows = make_row_batch(begin + 1, end - begin, column_count);
      rows.storage = string_ids;
      for (int column = 0; column < column_count; ++column) {
        Column& ids = rows.columns[column];
        if (string_ids->empty()) ids.type = ValueType::integer;
        for (int64_t row = begin; row < end; ++row) {
          const int64_t index = transposed ? column * row_count + row : row * column_count + column;
          if (string_ids->empty()) {
            ids.integers.push_back((*integer_ids)[index]);
          } else {
            ids.cells.emplace_back((*string_ids)[index]);
          }
        }
      }
      begin = end;
      return rows;
    };
  };
  return table;
}

// Decompresses a small source into memory. Format detection reads the start of a table several times, and
// each read would otherwise decompress most of a small file again.
ByteSource decompress_and_cache_if_small(const ByteSource& source) {
  constexpr int64_t kMaxCompressedBytes = 1 << 20;
  ByteSource text = open_decompressed(source);
  if (text.read_at || source.size <= 0 || source.size > kMaxCompressedBytes) return text;
  const size_t capacity = 8 * source.size;
  std::string prefix = read_prefix(text, capacity);
  return prefix.size() < capacity ? make_memory_source(text.name, std::move(prefix)) : text;
}

Table open_by_content(const ByteSource& source, const TableOptions& options) {
  const std::string magic = read_prefix(source, 6);
  require(!magic.starts_with("PK\x03\x04"), "{} is a zip archive or a spreadsheet; save the table as CSV",
          source.name);
  reject_unsupported_format(source);
  if (is_npy(source)) return open_npy_table(NpyArray(make_seekable(source)));
  if (magic.starts_with("PAR1\x15")) return open_parquet(make_seekable(source));
  return open_csv(source, options);
}

}  // namespace

void read_first_batch(Table& table) {
  const RowBatchReader read_batch = table.open(table.list_column_indices());
  std::optional<RowBatch> batch = read_batch();
  while (batch && batch->size() == 0) batch = read_batch();
  table.is_single_batch = batch && !read_batch();
  table.first_batch = std::move(batch).value_or(make_row_batch(1, 0, table.columns.size()));
}

Table open_table(const ByteSource& source, const TableOptions& options) {
  Table table = open_by_content(decompress_and_cache_if_small(source), options);
  read_first_batch(table);
  return table;
}

}  // namespace shardsage::ingest
