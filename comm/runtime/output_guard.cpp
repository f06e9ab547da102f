#include <fcntl.h>
#include <poll.h>
#include <shardsage/comm/runtime/output_guard.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace shardsage {
namespace {

std::atomic<bool> stderr_pipe_closed = false;

// After `2>&-`, the next file to be opened would get descriptor 2, and with it the progress lines. Writes to
// the read-only replacement fail as they do on a closed descriptor.
void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

std::FILE* open_lossy_stderr() {
  const auto write_ignoring_errors = [](void*, const char* bytes, size_t size) {
    if (write_to_descriptor(STDERR_FILENO, {bytes, size}) == EPIPE) stderr_pipe_closed = true;
    return static_cast<ssize_t>(size);
  };
  std::FILE* stream = fopencookie(nullptr, "w", {.write = write_ignoring_errors});
  if (stream == nullptr) return stderr;
  std::setvbuf(stream, nullptr, _IONBF, 0);
  return stream;
}

}  // namespace

int write_to_descriptor(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    if (const ssize_t count = write(descriptor, bytes.data(), bytes.size()); count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd writable = {.fd = descriptor, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

bool is_stderr_pipe_closed() { return stderr_pipe_closed; }

OutputGuard::OutputGuard() {
  stderr_pipe_closed = false;
  reserve_standard_descriptors();
  // Never closed, since another thread may still hold the pointer when the guard is destroyed.
  static std::FILE* const lossy_stderr = open_lossy_stderr();
  stderr = lossy_stderr;
  // Unlike SIG_IGN, a handler is not inherited through exec.
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGPIPE, &action, &previous_action_);
}

OutputGuard::~OutputGuard() {
  sigaction(SIGPIPE, &previous_action_, nullptr);
  stderr = previous_stderr_;
}

}  // namespace shardsage
