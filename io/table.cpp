#include <shardsage/io/quote.h>
#include <shardsage/io/table.h>

#include <future>
#include <numeric>

namespace shardsage::ingest {

std::vector<int> Table::list_column_indices() const {
  std::vector<int> indices(columns.size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::string Table::format_column_name(int column) const {
  return has_header && !columns[column].empty() ? quote_for_message(columns[column])
                                                : std::to_string(column + 1);
}

std::string Table::format_cell_location(int64_t row_number, int column) const {
  return fmt::format("{}, row {}, column {}",
                     part_names.empty() ? name : part_names[row_number >> kPartIndexShift],
                     row_number & ((int64_t{1} << kPartIndexShift) - 1), format_column_name(column));
}

void for_each_batch(const Table& table, const std::vector<int>& requested_columns,
                    const std::function<void(const RowBatch&)>& visit) {
  if (table.is_single_batch) return visit(table.first_batch);
  const RowBatchReader read_batch = table.open(requested_columns);
  for (std::optional<RowBatch> batch = read_batch(); batch;) {
    std::future<std::optional<RowBatch>> prefetched = std::async(std::launch::async, std::cref(read_batch));
    visit(*batch);
    batch = prefetched.get();
  }
}

RowBatch make_row_batch(int64_t first_row_number, int64_t row_count, size_t column_count) {
  RowBatch batch{.columns = std::vector<Column>(column_count),
                 .row_numbers = std::vector<int64_t>(row_count)};
  std::iota(batch.row_numbers.begin(), batch.row_numbers.end(), first_row_number);
  return batch;
}

}  // namespace shardsage::ingest
