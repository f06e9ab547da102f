// Separates mpirun's standard error into the ranks' output and Open MPI's own notices.
#pragma once

#include <shardsage/comm/runtime/environment.h>

#include <optional>
#include <string>
#include <string_view>

namespace shardsage {

Failure make_launch_failure(std::string_view host);

class JobOutput {
 public:
  // Consumes the next bytes of the stream, and returns the text to display immediately.
  std::string append(std::string_view bytes);
  std::string flush();

  // The job's exit status, once a rank has printed an error with kFailurePrefix.
  std::optional<int> reported_status() const { return status_; }
  const std::string& notices() const { return notices_; }

  // A one-line description of the job's failure, if the notices match a known pattern.
  std::optional<Failure> diagnose_failure() const;

 private:
  std::string filter_line(std::string line);

  std::string partial_line_;
  std::string notices_;
  bool in_notice_ = false;
  bool at_line_start_ = true;
  std::optional<int> status_;
};

}  // namespace shardsage
