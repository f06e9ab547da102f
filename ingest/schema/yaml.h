// Reads and writes schemas as YAML.
#pragma once

#include <shardsage/ingest/schema/schema.h>

namespace shardsage::ingest {

// Paths in the file are relative to its directory. The `options` that differ from their defaults override it.
Schema parse_schema(const ByteSource& source, const InputOptions& options);

// Translates the meta.yaml of DGL's CSVDataset.
Schema parse_dgl_meta(const ByteSource& source, const InputOptions& options);

// Paths are written as absolute ones, so that the text can be saved anywhere.
std::string format_schema(const Schema& schema);

}  // namespace shardsage::ingest
