#include <shardsage/base/error.h>
#include <shardsage/io/quote.h>
#include <shardsage/io/unicode.h>
#include <utf8proc.h>

#include <cstdlib>
#include <functional>
#include <vector>

namespace shardsage::ingest {
namespace {

std::optional<std::string> apply_unicode_mapping(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  if (size < 0) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(result), size);
}

}  // namespace

std::string normalize_nfc(std::string_view text, std::string_view origin) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return std::string(text);
  const std::optional<std::string> result = apply_unicode_mapping(text, 0);
  if (!result) fail("{}: {} is not UTF-8", origin, quote_for_message(text));
  return *result;
}

std::string fold_case(std::string_view text) {
  return apply_unicode_mapping(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD).value_or("");
}

std::string convert_utf32_to_utf8(std::span<const std::byte> bytes) {
  std::vector<utf8proc_int32_t> code_points(bytes.size() / sizeof(utf8proc_int32_t) + 1);
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(code_points.data()));
  std::ranges::replace_if(code_points, std::not_fn(utf8proc_codepoint_valid), 0xfffd);
  // Re-encodes in place. The extra element holds the terminator that utf8proc appends.
  const utf8proc_ssize_t size =
      utf8proc_reencode(code_points.data(), std::ssize(code_points) - 1, UTF8PROC_STABLE);
  return {reinterpret_cast<const char*>(code_points.data()), static_cast<size_t>(size)};
}

}  // namespace shardsage::ingest
