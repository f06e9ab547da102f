// Prevents a closed terminal or pipe from terminating a job before it has saved its state.
#pragma once

#include <csignal>
#include <cstdio>
#include <string_view>

namespace shardsage {

// Writes all of `bytes` to the file descriptor. Returns 0, or the errno of the write that failed.
int write_to_descriptor(int descriptor, std::string_view bytes);

// Whether a write to `stderr` under the current OutputGuard has failed with EPIPE.
bool is_stderr_pipe_closed();

// During its lifetime, SIGPIPE does not terminate the process, and `stderr` discards what it cannot write, so
// that fmt::print does not throw on a progress line. Write errors on `stdout`, which carries results, are
// still reported.
class OutputGuard {
 public:
  OutputGuard();
  OutputGuard(const OutputGuard&) = delete;
  OutputGuard& operator=(const OutputGuard&) = delete;
  ~OutputGuard();

 private:
  std::FILE* previous_stderr_ = stderr;
  struct sigaction previous_action_ = {};
};

}  // namespace shardsage
