#pragma once

#include <fmt/format.h>
#include <shardsage/base/option_name.h>

#include <stdexcept>
#include <utility>

namespace shardsage {

// A failure that the user can act on. Its message names the file or the values involved.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) [[unlikely]] {
    fail(message, std::forward<Args>(args)...);
  }
}

}  // namespace shardsage
