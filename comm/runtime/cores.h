// Divides a machine's cores among the ranks that run on it.
#pragma once

#include <shardsage/comm/group.h>

#include <set>
#include <vector>

namespace shardsage {

// A set of physical cores, each identified by its first hardware thread.
using Cores = std::set<int>;

// The cores that the calling thread may run on.
Cores get_allowed_cores();

// The number of cores that a rank gets if each of its `allowed_cores` is divided equally among the ranks that
// may use it. Rounded down, but at least 1.
int compute_thread_count(const Cores& allowed_cores, const std::vector<Cores>& cores_by_local_rank);

// The number of threads that this rank can run while the other ranks are idle: its allowed cores, limited by
// the CPU quota.
int count_usable_threads();

// Collective. Sets the thread count of LibTorch, MKL and OpenMP to `thread_count` if it is positive, else to
// OMP_NUM_THREADS, else to compute_thread_count() limited by the CPU quota. Call it before the first parallel
// loop.
void configure_threads(const Group& group, int thread_count);

}  // namespace shardsage
