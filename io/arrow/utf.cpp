#include <arrow/result.h>
#include <arrow/util/utf8.h>
#include <shardsage/io/utf.h>

namespace shardsage::ingest {

bool is_utf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

std::optional<std::string> convert_utf16_to_utf8(std::u16string_view text) {
  arrow::Result<std::string> converted = arrow::util::UTF16StringToUTF8(text);
  return converted.ok() ? std::optional(*std::move(converted)) : std::nullopt;
}

}  // namespace shardsage::ingest
