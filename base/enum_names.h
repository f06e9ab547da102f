// Enumerations that are spelled by name in options and stored formats.
#pragma once

#include <fmt/ranges.h>
#include <shardsage/base/error.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

namespace shardsage {

// Specialize this as a std::array with the name of each enumerator, in declaration order.
template <class Enum>
inline constexpr std::nullptr_t kEnumNames = nullptr;

template <class Enum>
concept NamedEnum = !std::is_null_pointer_v<decltype(kEnumNames<Enum>)>;

template <NamedEnum Enum>
constexpr std::string_view get_name(Enum value) {
  return kEnumNames<Enum>[static_cast<size_t>(value)];
}

// `subject` names the value in the error message.
template <NamedEnum Enum>
Enum parse_enum(std::string_view name, std::string_view subject = "the value") {
  const auto& names = kEnumNames<Enum>;
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "{} must be one of {}, not '{}'", subject, fmt::join(names, ", "), name);
  return static_cast<Enum>(found - names.begin());
}

// An option whose value is an enumerator, and which can also be set by that enumerator's name.
template <NamedEnum Enum>
class Choice {
 public:
  constexpr Choice(Enum value) : value_(value) {}
  template <std::convertible_to<std::string_view> Name>
  Choice(const Name& name) : value_(parse_enum<Enum>(name)) {}

  constexpr operator Enum() const { return value_; }

 private:
  Enum value_;
};

template <class Enum>
std::string_view format_as(Choice<Enum> choice) {
  return get_name<Enum>(choice);
}

template <class Enum>
void to_json(nlohmann::json& json, Choice<Enum> choice) {
  json = get_name<Enum>(choice);
}

}  // namespace shardsage

template <shardsage::NamedEnum Enum>
struct nlohmann::adl_serializer<Enum> {
  static void to_json(auto& json, Enum value) { json = shardsage::get_name(value); }
  static void from_json(const auto& json, Enum& value) {
    value = shardsage::parse_enum<Enum>(json.template get<std::string>(), "a stored enumerator");
  }
};
