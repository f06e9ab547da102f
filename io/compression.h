#pragma once

#include <shardsage/io/bytes.h>

namespace shardsage::ingest {

// Decompresses a gzip, bzip2 or Zstandard source as it is read. Returns any other source unchanged.
ByteSource open_decompressed(const ByteSource& source);

}  // namespace shardsage::ingest
