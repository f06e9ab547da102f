#include <shardsage/base/error.h>
#include <shardsage/base/fiber.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace shardsage {
namespace {

// The default size of a thread's stack. Pages are committed on first use.
constexpr size_t kStackBytes = 8 << 20;
constexpr size_t kGuardBytes = 64 << 10;

thread_local Fiber* current_fiber = nullptr;

struct FiberCancellation {};

// AddressSanitizer needs the bounds of the active stack. It keeps the locals of each stack in a "fake stack",
// which a switch saves in `fake_stack`, or frees if that is null. These frames must not be on it.
[[gnu::no_sanitize_address]] void begin_stack_switch([[maybe_unused]] void** fake_stack,
                                                     [[maybe_unused]] const stack_t& target) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(fake_stack, target.ss_sp, target.ss_size);
#endif
}

[[gnu::no_sanitize_address]] void end_stack_switch([[maybe_unused]] void* fake_stack,
                                                   [[maybe_unused]] stack_t& source) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(fake_stack, const_cast<const void**>(&source.ss_sp), &source.ss_size);
#endif
}

// Returns when another context switches back to `current`. `target_stack` is that of `target`.
void switch_context(ucontext_t& current, const ucontext_t& target, stack_t& target_stack) {
  void* fake_stack = nullptr;
  begin_stack_switch(&fake_stack, target_stack);
  swapcontext(&current, &target);
  end_stack_switch(fake_stack, target_stack);
}

}  // namespace

struct Fiber::Context {
  ucontext_t fiber{};
  ucontext_t caller{};
  stack_t fiber_stack{};
  stack_t caller_stack{};
};

Fiber::Fiber() : context_(std::make_unique<Context>()) {
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  require(stack != MAP_FAILED, "out of memory: cannot allocate a stack of {} MiB", kStackBytes >> 20);
  mprotect(stack, kGuardBytes, PROT_NONE);
  context_->fiber_stack = {.ss_sp = stack, .ss_size = kStackBytes};
}

Fiber::~Fiber() {
  cancelled_ = true;
  if (is_suspended()) resume();
  munmap(context_->fiber_stack.ss_sp, kStackBytes);
}

void Fiber::start(std::function<void()> function) {
  function_ = std::move(function);
  getcontext(&context_->fiber);
  context_->fiber.uc_stack = context_->fiber_stack;
  context_->fiber.uc_link = &context_->caller;
  makecontext(&context_->fiber, run_current_fiber, 0);
  resume();
}

void Fiber::resume() {
  Fiber* outer_fiber = std::exchange(current_fiber, this);
  switch_context(context_->caller, context_->fiber, context_->fiber_stack);
  current_fiber = outer_fiber;
  if (exception_ && !cancelled_) std::rethrow_exception(std::exchange(exception_, nullptr));
}

bool Fiber::is_inside_fiber() { return current_fiber != nullptr; }

void Fiber::suspend() {
  const Fiber& fiber = *current_fiber;
  Context& context = *fiber.context_;
  switch_context(context.fiber, context.caller, context.caller_stack);
  if (fiber.cancelled_) throw FiberCancellation();
}

[[gnu::no_sanitize_address]] void Fiber::run_current_fiber() {
  Fiber& fiber = *current_fiber;
  end_stack_switch(nullptr, fiber.context_->caller_stack);
  try {
    fiber.function_();
  } catch (...) {
    fiber.exception_ = std::current_exception();
  }
  fiber.function_ = nullptr;
  begin_stack_switch(nullptr, fiber.context_->caller_stack);
}

}  // namespace shardsage
