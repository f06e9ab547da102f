#pragma once

#include <shardsage/io/table.h>
#include <shardsage/io/table_writer.h>

namespace shardsage::ingest {

Table open_parquet(const ByteSource& source);

std::unique_ptr<TableSink> make_parquet_sink(const Path& path, const std::vector<ColumnSpec>& columns);

}  // namespace shardsage::ingest
