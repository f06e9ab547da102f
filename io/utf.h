#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace shardsage::ingest {

bool is_utf8(std::string_view text);
// Returns nullopt if `text` is not valid UTF-16.
std::optional<std::string> convert_utf16_to_utf8(std::u16string_view text);

}  // namespace shardsage::ingest
