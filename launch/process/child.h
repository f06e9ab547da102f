// A child process that receives signals only through this process, and does not outlive it.
#pragma once

#include <shardsage/launch/process/variables.h>
#include <sys/types.h>

#include <array>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

namespace shardsage {

// The child has a session of its own and ignores SIGINT and SIGTERM, so that Ctrl-C, or a signal to all
// processes of a service, acts through this process only. It gets SIGHUP if this process dies.
class Child {
 public:
  Child(std::vector<std::string> command, const Variables& variables);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  struct Events {
    std::string stdout_text;
    std::string stderr_text;
    // SIGINT, SIGTERM, SIGUSR1, SIGHUP or SIGTSTP, if this process received one.
    int signal = 0;
    // The exit status, or 128 plus the signal number. Set once the child has exited and all its output has
    // been read.
    std::optional<int> status;
  };

  // Waits at most 100 ms for output, a signal or the child's exit.
  Events poll_events();
  void send_signal(int signal) const;

 private:
  pid_t pid_ = 0;
  int stdout_pipe_ = -1;
  int stderr_pipe_ = -1;
  std::optional<int> status_;
  std::array<struct sigaction, 6> previous_actions_{};
};

}  // namespace shardsage
