// Decides which tables a rank keeps in GPU memory. Device placement does not affect the reduction order, so
// it never changes a result.
#pragma once

#include <shardsage/sampler/share.h>
#include <shardsage/trainer/run/model_metadata.h>

namespace shardsage {

struct DevicePlacement {
  // Whether the graph is on the GPU and sampled there. Otherwise the host samples and transfers the blocks.
  bool graph = false;
  // Whether the features, the cache of remote rows and the hidden activations of evaluation are on the GPU.
  bool features = false;
  // If `features` is false: the size of the GPU cache of the most frequently sampled feature rows.
  int64_t device_cache_bytes = 0;
};

struct TableBytes {
  int64_t graph = 0;
  int64_t features = 0;
  int64_t cache_and_evaluation = 0;
};
// Places the tables within `capacity` bytes. The graph has priority, since a step reads it at every hop.
DevicePlacement fit_to_capacity(int64_t capacity, const TableBytes& bytes);

// Collective. The result is the same on all ranks, which must agree on how rows are exchanged. On a CPU,
// everything stays on the host.
DevicePlacement plan_device_placement(const Group& group, const Share& share, const ShardedTable& features,
                                      const ModelMetadata& metadata);

void apply_device_placement(const DevicePlacement& placement, at::Device device, Share& share,
                            ShardedTable& features);

// One line for the log: the device, the placement and the collective back end.
std::string describe_device_placement(const DevicePlacement& placement, const Group& group);

}  // namespace shardsage
