// Converts Arrow arrays to Columns.
#pragma once

#include <arrow/type_fwd.h>
#include <shardsage/io/column.h>

namespace shardsage::ingest {

// Lists, tensors and Spark's vectors become lists. A UUID becomes its canonical text, and other binary values
// that are not text become hexadecimal.
Column convert_array(const std::shared_ptr<arrow::Array>& array);

}  // namespace shardsage::ingest
