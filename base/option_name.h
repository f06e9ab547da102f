// Option names in messages. The library prints field names; the command-line program selects flags instead.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace shardsage {

enum class OptionStyle { field, flag };

// Sets the style for the whole process. Call it before any other thread starts.
void set_option_style(OptionStyle style);

// Formats as batch_size or --batch-size, and with a value as task=link or --task link.
struct OptionName {
  // The option's key in config.json, with hyphens between words; or DATA, the positional form of `data`.
  std::string_view key;

  std::string str() const;
  std::string with_value(std::string_view value) const;
};

inline std::string format_as(OptionName name) { return name.str(); }

constexpr OptionName operator""_option(const char* key, size_t length) { return {{key, length}}; }

}  // namespace shardsage
