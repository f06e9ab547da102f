// Assigns a GPU to each rank of a group, and connects the GPUs.
#pragma once

#include <shardsage/comm/gpu/devices.h>
#include <shardsage/comm/job.h>

namespace shardsage {

// Collective. Returns a group of the same ranks, in which each rank uses a GPU of its host.
Group assign_gpus(const Group& group, double timeout_seconds,
                  Collectives collectives = Collectives::automatic);

// Either every rank has a `link`, or every rank has the same `error`.
struct LinkResult {
  std::shared_ptr<GpuLink> link;
  std::string error;
};
// Collective. Runs `factory` on every rank, and waits at most `timeout_seconds` for it.
LinkResult connect_gpu_link(const Group& group, LinkFactory factory, double timeout_seconds);

// The largest number of ranks that use one GPU, given each rank's OpenedGpu::identity.
int64_t count_max_ranks_per_gpu(const std::vector<std::string>& identities);

}  // namespace shardsage
