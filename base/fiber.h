// A stackful coroutine: a function that can suspend itself and be resumed on the caller's thread.
#pragma once

#include <exception>
#include <functional>
#include <memory>

namespace shardsage {

class Fiber {
 public:
  Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  // Unwinds the stack of a suspended function.
  ~Fiber();

  // start() and resume() return when the function suspends or returns, and rethrow its exception. A fiber
  // that is not suspended can be started again.
  void start(std::function<void()> function);
  void resume();
  bool is_suspended() const { return static_cast<bool>(function_); }

  static bool is_inside_fiber();
  // Returns to the caller of start() or resume(). Fibers share their thread's thread-local variables.
  static void suspend();

 private:
  struct Context;
  static void run_current_fiber();

  std::unique_ptr<Context> context_;
  std::function<void()> function_;
  std::exception_ptr exception_;
  bool cancelled_ = false;
};

}  // namespace shardsage
