// Recognizes the file formats that have no reader, so that the error can name them.
#pragma once

#include <shardsage/io/bytes.h>

namespace shardsage::ingest {

// Fails if the decompressed `source` starts like one of those formats.
void reject_unsupported_format(const ByteSource& source);

}  // namespace shardsage::ingest
