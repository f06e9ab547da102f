#include <dlfcn.h>
#include <shardsage/comm/runtime/hangup.h>

#include <csignal>

namespace shardsage {
namespace {

sighandler_t get_sighup_handler() {
  struct sigaction action = {};
  sigaction(SIGHUP, nullptr, &action);
  return action.sa_handler;
}

// UCX, which Open MPI links, takes SIGHUP for its debug mode when it is loaded (UCX_DEBUG_SIGNO). That hides
// the inherited disposition, until UCX is asked to restore it.
void remove_ucx_handler() {
  Dl_info owner{};
  if (dladdr(reinterpret_cast<void*>(get_sighup_handler()), &owner) == 0) return;
  void* library = dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  void* disable_signal = dlsym(library, "ucs_debug_disable_signal");
  // dlsym also searches the dependencies of a library that has installed a handler of its own.
  Dl_info definition{};
  if (dladdr(disable_signal, &definition) != 0 && definition.dli_fbase == owner.dli_fbase)
    reinterpret_cast<void (*)(int)>(disable_signal)(SIGHUP);
  dlclose(library);
}

}  // namespace

bool is_sighup_ignored() {
  remove_ucx_handler();
  return get_sighup_handler() == SIG_IGN;
}

}  // namespace shardsage
