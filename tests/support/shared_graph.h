#pragma once

#include <shardsage/partition/partition.h>

#include "support/graphs.h"
#include "support/scratch.h"
#include "support/world.h"

namespace shardsage::test {

// A temporary store that rank 0 writes and all ranks read. Construction and destruction are collective.
class SharedGraph {
 public:
  explicit SharedGraph(const GraphSpec& spec, const PartitionOptions& options = {.parts = 4})
      : SharedGraph(to_dataset(spec), options) {}
  explicit SharedGraph(const Dataset& dataset, const PartitionOptions& options = {.parts = 4}) {
    if (get_world().rank() == 0) partition(dataset, directory_ / "store", options);
    path_ = get_world().broadcast((directory_ / "store").string());
  }
  SharedGraph(const SharedGraph&) = delete;
  SharedGraph& operator=(const SharedGraph&) = delete;
  ~SharedGraph() { get_world().barrier(); }

  const Path& path() const { return path_; }

 private:
  ScratchDirectory directory_;
  Path path_;
};

}  // namespace shardsage::test
