// Opens the input as a store, and partitions it first if it is not one.
#pragma once

#include <shardsage/comm/group.h>
#include <shardsage/ingest/ingest.h>
#include <shardsage/store/store_writer.h>

namespace shardsage {

struct StoreRequest {
  InputOptions input;
  // The path of the store that rank 0 creates if `input` is not a store.
  Path target;
  bool float16 = false;
  bool quiet = false;
};

struct ProvidedStore {
  Path path;
  // On rank 0, if it has partitioned the input. `path` is then temporary until the writer is committed.
  std::unique_ptr<StoreWriter> writer;
};

// Collective.
ProvidedStore provide_store(const Group& group, const StoreRequest& request);

}  // namespace shardsage
