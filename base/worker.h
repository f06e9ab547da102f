#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace shardsage {

// A thread that runs tasks in submission order. It completes all queued tasks before it exits, because other
// ranks block in the same collective calls. After a task throws it runs no more, because the collective calls
// would no longer match.
template <class Result>
class Worker {
 public:
  Worker() : thread_([this](const std::stop_token& stop) { run_tasks(stop); }) {}

  std::future<Result> submit(std::function<Result()> task) {
    const std::scoped_lock lock(mutex_);
    task_available_.notify_one();
    return tasks_.emplace_back(std::move(task)).result.get_future();
  }

 private:
  struct Task {
    std::function<Result()> run;
    std::promise<Result> result;
  };

  void run_tasks(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (task_available_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      try {
        task.result.set_value(task.run());
      } catch (...) {
        task.result.set_exception(std::current_exception());
        return;
      }
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any task_available_;
  std::deque<Task> tasks_;
  std::jthread thread_;
};

}  // namespace shardsage
