#pragma once

#include <shardsage/store/dataset.h>

#include <optional>

namespace shardsage {

// Selects the edges that link prediction removes from message passing.
struct EdgeSplitOptions {
  // Only edges of this type are held out, in both directions.
  int32_t edge_type = 0;
  // The edges of this split and of the later ones are held out. Edges of other types are removed if their
  // time is Manifest::valid_from or later.
  Split first_split = Split::valid;
  // If set, it replaces the split: all edges from this time on are removed, and none is held out.
  std::optional<Time> end_time;
};

}  // namespace shardsage
