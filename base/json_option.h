// Reads the value of an option from JSON, without nlohmann::json's silent conversions.
#pragma once

#include <shardsage/base/enum_names.h>
#include <shardsage/base/error.h>

#include <nlohmann/json.hpp>
#include <optional>

namespace shardsage {

template <class T>
void read_json_option(const nlohmann::json& value, std::string_view name, T& field) {
  if constexpr (std::is_same_v<T, bool>) {
    require(value.is_boolean(), "\"{}\" must be true or false, not {}", name, value.dump());
  } else if constexpr (std::is_integral_v<T>) {
    const bool is_non_negative_integer =
        value.is_number_unsigned() || (value.is_number_integer() && value >= 0);
    require(is_non_negative_integer && std::in_range<T>(value.get<uint64_t>()),
            "\"{}\" must be an integer from 0 to {}, not {}", name, std::numeric_limits<T>::max(),
            value.dump());
  } else if constexpr (std::is_floating_point_v<T>) {
    require(value.is_number(), "\"{}\" must be a number, not {}", name, value.dump());
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    require(value.is_array() && std::ranges::all_of(value, &nlohmann::json::is_string),
            "\"{}\" must be a list of strings, not {}", name, value.dump());
  } else {
    require(value.is_string(), "\"{}\" must be a string, not {}", name, value.dump());
  }
  value.get_to(field);
}

template <class Enum>
void read_json_option(const nlohmann::json& value, std::string_view name, Choice<Enum>& field) {
  std::string text;
  read_json_option(value, name, text);
  field = parse_enum<Enum>(text, OptionName{name}.str());
}

template <class T>
void read_json_option(const nlohmann::json& value, std::string_view name, std::optional<T>& field) {
  field.reset();
  if (!value.is_null()) read_json_option(value, name, field.emplace());
}

}  // namespace shardsage
