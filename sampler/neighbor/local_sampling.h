// The part of a hop that runs on the owner rank, on the device of its local partition.
#pragma once

#include <shardsage/sampler/share.h>
#include <shardsage/tensor/gather.h>

namespace shardsage {

// The nodes whose neighbors are sampled, as rows of the local partition.
struct HopRequests {
  at::Tensor rows;
  // If undefined, all edges are visible.
  at::Tensor times;
};

struct HopSample {
  // values[0] holds the source ids, and values[i + 1] the edge field field_names[i].
  Ragged edges;
  std::vector<const char*> field_names;

  // Undefined if the sample lacks the field.
  at::Tensor find_field(std::string_view name) const;
};

// Samples up to `fanout` visible edges of each relation for each request.
HopSample sample_local_neighbors(const Share& share, const HopRequests& requests, RandomKey key,
                                 int64_t fanout, const SamplerOptions& options);

// The number of edges that are visible to each request, as int32.
at::Tensor count_visible_edges(const Share& share, const HopRequests& requests);

}  // namespace shardsage
