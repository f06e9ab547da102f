// Reads the tables of a schema into a Dataset.
#pragma once

#include <shardsage/ingest/schema/schema.h>

namespace shardsage::ingest {

// Replaces each empty key of `schema` with what was detected, so that reading it again involves no guess.
Dataset read_schema(Schema& schema);

}  // namespace shardsage::ingest
