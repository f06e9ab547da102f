#pragma once

#include <fmt/format.h>

#include <string>

namespace shardsage::ingest {

// Formats user input for a message: quotes it, escapes control characters and truncates it to 60 bytes.
inline std::string quote_for_message(std::string_view text) {
  constexpr size_t kMaxLength = 60;
  return fmt::format("{:?}{}", text.substr(0, kMaxLength), text.size() > kMaxLength ? "..." : "");
}

}  // namespace shardsage::ingest
