#include <fcntl.h>
#include <poll.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/runtime/hangup.h>
#include <shardsage/launch/process/child.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

namespace shardsage {
namespace {

// SIGCHLD is handled only so that it interrupts poll().
constexpr std::array kHandledSignals = {SIGINT, SIGTERM, SIGUSR1, SIGHUP, SIGTSTP, SIGCHLD};

std::atomic<int> received_signal = 0;

void record_signal(int signal) {
  if (signal != SIGCHLD) received_signal = signal;
}

std::vector<char*> make_c_string_array(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

struct Pipe {
  int read_end;
  int write_end;
};

Pipe open_pipe() {
  std::array<int, 2> descriptors{};
  if (pipe2(descriptors.data(), O_CLOEXEC) != 0) fail("cannot create a pipe: {}", std::strerror(errno));
  return {descriptors[0], descriptors[1]};
}

// At the end of the file, it closes `descriptor` and sets it to -1, which poll() skips.
std::string read_available(int& descriptor) {
  std::string text(1 << 16, '\0');
  text.resize(std::max<ssize_t>(read(descriptor, text.data(), text.size()), 0));
  if (text.empty()) close(std::exchange(descriptor, -1));
  return text;
}

// Runs between fork and exec, so it must not allocate.
[[noreturn]] void exec_child(char* const* command, char* const* environment, int stdout_pipe, int stderr_pipe,
                             pid_t parent_pid) {
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  if (getppid() != parent_pid) _exit(EXIT_FAILURE);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  sigaddset(&blocked, SIGTERM);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  signal(SIGHUP, SIG_DFL);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(stdout_pipe, STDOUT_FILENO);
  dup2(stderr_pipe, STDERR_FILENO);
  execve(command[0], command, environment);
  _exit(EXIT_FAILURE);
}

}  // namespace

Child::Child(std::vector<std::string> command, const Variables& variables) {
  require(access(command[0].c_str(), X_OK) == 0, "cannot run {}: {}", command[0], std::strerror(errno));
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables) environment.push_back(fmt::format("{}={}", name, value));
  const auto command_pointers = make_c_string_array(command);
  const auto environment_pointers = make_c_string_array(environment);

  const Pipe stdout_pipe = open_pipe();
  const Pipe stderr_pipe = open_pipe();
  const pid_t parent_pid = getpid();
  pid_ = fork();
  if (pid_ == 0)
    exec_child(command_pointers.data(), environment_pointers.data(), stdout_pipe.write_end,
               stderr_pipe.write_end, parent_pid);
  if (pid_ < 0) fail("cannot start {}: {}", command[0], std::strerror(errno));
  close(stdout_pipe.write_end);
  close(stderr_pipe.write_end);
  stdout_pipe_ = stdout_pipe.read_end;
  stderr_pipe_ = stderr_pipe.read_end;

  struct sigaction action = {};
  action.sa_handler = record_signal;
  action.sa_flags = SA_RESTART;
  const bool under_nohup = is_sighup_ignored();
  for (size_t i = 0; i < kHandledSignals.size(); ++i)
    sigaction(kHandledSignals[i], kHandledSignals[i] == SIGHUP && under_nohup ? nullptr : &action,
              &previous_actions_[i]);
}

Child::~Child() {
  send_signal(SIGHUP);
  close(stdout_pipe_);
  close(stderr_pipe_);
  for (size_t i = 0; i < kHandledSignals.size(); ++i)
    sigaction(kHandledSignals[i], &previous_actions_[i], nullptr);
}

// The child's descendants may keep the pipes open, so its exit is detected with waitpid() and not by end of
// file.
Child::Events Child::poll_events() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  Events events;
  std::array<pollfd, 2> pipes = {
      {{.fd = stdout_pipe_, .events = POLLIN}, {.fd = stderr_pipe_, .events = POLLIN}}};
  if (poll(pipes.data(), pipes.size(), status_ ? 0 : 100) > 0) {
    if (pipes[0].revents != 0) events.stdout_text = read_available(stdout_pipe_);
    if (pipes[1].revents != 0) events.stderr_text = read_available(stderr_pipe_);
  }
  events.signal = received_signal.exchange(0);
  if (events.stdout_text.empty() && events.stderr_text.empty()) events.status = status_;
  return events;
}

void Child::send_signal(int signal) const {
  if (!status_) kill(pid_, signal);
}

}  // namespace shardsage
