// Parallel loops on the OpenMP thread pool that LibTorch also uses.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace shardsage {

// The number of threads in parallel loops that the calling thread starts; 1 inside a parallel region.
int get_thread_count();
void set_thread_count(int thread_count);

constexpr int64_t ceil_div(int64_t dividend, int64_t divisor) { return (dividend + divisor - 1) / divisor; }

// Runs task(i) for each i in [0, count) on the next free thread, and rethrows the exception of the lowest
// failed i. Scheduling depends on timing, so a result may depend on i but not on the thread.
void parallel_tasks(int64_t count, const std::function<void(int64_t)>& task);

// Calls body(begin, end) for consecutive ranges of `grain` items that cover [0, count).
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  parallel_tasks(ceil_div(count, grain),
                 [&](int64_t task) { body(task * grain, std::min(count, (task + 1) * grain)); });
}

}  // namespace shardsage
