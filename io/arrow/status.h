#pragma once

#include <arrow/result.h>
#include <shardsage/base/error.h>

namespace shardsage::ingest {

// Fails with "cannot <action>: ..." unless `status` is OK. An example of `action` is "read edges.parquet".
inline void check_status(const arrow::Status& status, std::string_view action) {
  if (!status.ok()) fail("cannot {}: {}", action, status.message());
}

template <class T>
T value_or_fail(arrow::Result<T> result, std::string_view action) {
  check_status(result.status(), action);
  return std::move(result).ValueUnsafe();
}

}  // namespace shardsage::ingest
