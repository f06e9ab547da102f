// Configures mpirun for a Slurm allocation. There, mpirun reads its slots from SLURM_TASKS_PER_NODE, and uses
// srun to start one daemon on each node, whose children are the node's ranks.
#pragma once

#include <shardsage/launch/process/variables.h>

namespace shardsage {

// The task count of each node of the allocation; empty outside an allocation.
std::vector<int> get_slurm_task_counts(const Variables& variables);

// The rank count of each node: as even as `task_counts` allow, and equal to them if the totals are equal.
std::vector<int> distribute_ranks(int rank_count, const std::vector<int>& task_counts);

// Changes mpirun's `variables`, if they describe an allocation. `rank_count` is 0 if --hosts places the
// ranks.
void configure_for_slurm(Variables& variables, int rank_count);

}  // namespace shardsage
