// Reads zip archives, including .npz files. Only zip.cpp depends on libzip.
#pragma once

#include <shardsage/io/bytes.h>

namespace shardsage::ingest {

InputDirectory open_zip(const ByteSource& source);

}  // namespace shardsage::ingest
