#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>
#include <shardsage/io/arrow/status.h>
#include <shardsage/io/parquet.h>

#include <cmath>

namespace shardsage::ingest {
namespace {

class ParquetSink : public TableSink {
 public:
  ParquetSink(const Path& path, const std::vector<ColumnSpec>& columns) : action_("write " + path.string()) {
    arrow::FieldVector fields;
    for (const auto& [name, type] : columns) {
      fields.push_back(
          arrow::field(name, std::array{arrow::utf8(), arrow::int64(), arrow::float32()}[int(type)]));
    }
    schema_ = arrow::schema(fields);
    file_ = value_or_fail(arrow::io::FileOutputStream::Open(path), action_);
    // The writer buffers a row group in memory until it is complete, so its cell count is limited.
    const auto properties = parquet::WriterProperties::Builder()
                                .compression(arrow::Compression::SNAPPY)
                                ->max_row_group_length(std::max<int64_t>(1, (4 << 20) / std::ssize(columns)))
                                ->build();
    writer_ = value_or_fail(
        parquet::arrow::FileWriter::Open(*schema_, arrow::default_memory_pool(), file_, properties), action_);
  }

  void append(const std::vector<ColumnValues>& columns) override {
    arrow::ArrayVector arrays;
    for (const ColumnValues& column : columns) {
      arrays.push_back(std::visit([&](const auto& values) { return to_array(values); }, column));
    }
    check_status(writer_->WriteRecordBatch(*arrow::RecordBatch::Make(schema_, arrays[0]->length(), arrays)),
                 action_);
  }

  void close() override {
    check_status(writer_->Close(), action_);
    check_status(file_->Close(), action_);
  }

 private:
  template <class T>
  std::shared_ptr<arrow::Array> to_array(const std::vector<T>& values) const {
    typename arrow::CTypeTraits<T>::BuilderType builder;
    if constexpr (std::is_floating_point_v<T>) {
      std::vector<bool> is_valid(values.size());
      for (size_t i = 0; i < values.size(); ++i) is_valid[i] = !std::isnan(values[i]);
      check_status(builder.AppendValues(values, is_valid), action_);
    } else {
      check_status(builder.AppendValues(values), action_);
    }
    return value_or_fail(builder.Finish(), action_);
  }

  std::string action_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::io::FileOutputStream> file_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

std::unique_ptr<TableSink> make_parquet_sink(const Path& path, const std::vector<ColumnSpec>& columns) {
  return std::make_unique<ParquetSink>(path, columns);
}

}  // namespace shardsage::ingest
