// JSON serialization with explicit keys, so that renaming a member never changes a stored format.
#pragma once

#include <nlohmann/json.hpp>

namespace shardsage {

struct JsonFieldWriter {
  nlohmann::json& json;
  void operator()(const char* key, const auto& value) const { json[key] = value; }
};

// An absent key leaves its field at the default, so a later format version can add keys.
struct JsonFieldReader {
  const nlohmann::json& json;
  void operator()(const char* key, auto& value) const {
    if (json.contains(key)) json.at(key).get_to(value);
  }
};

}  // namespace shardsage

// Defines to_json() and from_json() for `Type` from a block that calls field(key, record.member).
#define SHARDSAGE_DEFINE_JSON(Type, ...)                     \
  void to_json(nlohmann::json& json, const Type& record) {   \
    json = nlohmann::json::object();                         \
    const ::shardsage::JsonFieldWriter field{json};          \
    __VA_ARGS__                                              \
  }                                                          \
  void from_json(const nlohmann::json& json, Type& record) { \
    const ::shardsage::JsonFieldReader field{json};          \
    __VA_ARGS__                                              \
  }
