// Unicode normalization, for text that looks identical but has different code points. Only unicode.cpp
// depends on utf8proc.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace shardsage::ingest {

// Converts `text` to normalization form C, which composes accents with their letters. If `text` is not UTF-8,
// fails with a message that names `origin`.
std::string normalize_nfc(std::string_view text, std::string_view origin);

// Applies case folding and compatibility normalization (NFKC), which removes differences of case and
// character width. Returns "" if `text` is not UTF-8.
std::string fold_case(std::string_view text);

// `bytes` holds native-endian code points. An invalid code point becomes U+FFFD.
std::string convert_utf32_to_utf8(std::span<const std::byte> bytes);

}  // namespace shardsage::ingest
