#include <omp.h>
#include <shardsage/base/parallel.h>

#include <atomic>
#include <exception>
#include <mutex>

namespace shardsage {

int get_thread_count() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

void set_thread_count(int thread_count) { omp_set_num_threads(thread_count); }

void parallel_tasks(int64_t count, const std::function<void(int64_t)>& task) {
  if (count <= 1 || get_thread_count() == 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  std::atomic<int64_t> next_task = 0;
  std::atomic<int64_t> first_failed_task = count;
  std::exception_ptr exception;
  std::mutex exception_mutex;
#pragma omp parallel
  for (int64_t i = next_task++; i < first_failed_task; i = next_task++) {
    try {
      task(i);
    } catch (...) {
      const std::scoped_lock lock(exception_mutex);
      if (i < first_failed_task) {
        first_failed_task = i;
        exception = std::current_exception();
      }
    }
  }
  if (exception) std::rethrow_exception(exception);
}

}  // namespace shardsage
