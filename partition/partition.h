// Partitions a Dataset and writes it as a store.
#pragma once

#include <shardsage/base/file.h>
#include <shardsage/store/dataset.h>
#include <shardsage/store/manifest.h>

namespace shardsage {

struct PartitionOptions {
  int parts = 1;
  bool overwrite = false;
  // Store dense features as float16.
  bool float16_features = false;
  // The path of a store with the same nodes and edges. If set, its partition is reused and `parts` is
  // ignored.
  Path reuse;
};

struct PartitionReport {
  Manifest manifest;
  // The edge cut, the imbalance and any violated constraints, as lines of text for the user.
  std::vector<std::string> lines;
};

// Creates the store at `directory` atomically.
PartitionReport partition(Dataset dataset, const Path& directory, const PartitionOptions& options);

class StoreWriter;
// Like partition(), but the caller commits or discards `store`.
PartitionReport partition_into(StoreWriter& store, Dataset dataset, const PartitionOptions& options);

}  // namespace shardsage
