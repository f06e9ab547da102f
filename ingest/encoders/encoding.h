// The fitted encoder of a column, which is stored with the model.
#pragma once

#include <shardsage/base/enum_names.h>
#include <shardsage/ingest/encoders/number_statistics.h>

#include <nlohmann/json.hpp>
#include <string>

namespace shardsage::ingest {

enum class EncoderKind { number, category, multi_category, timestamp, vector, text, ignore };

}  // namespace shardsage::ingest

template <>
inline constexpr std::array shardsage::kEnumNames<shardsage::ingest::EncoderKind>{
    "number", "category", "multi-category", "timestamp", "vector", "text", "ignore"};

namespace shardsage::ingest {

// A field that a stored encoding lacks has its default, which must keep the behavior of that stored encoding.
struct ColumnEncoding {
  std::string name;
  EncoderKind kind = EncoderKind::number;
  // The number of features.
  int64_t dimension = 1;

  // For numbers, and for timestamps in days. A missing value is encoded as 0, which is the mean.
  NumberTransform transform;
  // Whether the last feature of a number, timestamp or vector is 1 for a missing value.
  bool has_missing_indicator = false;
  // Whether the numbers may have currency symbols or thousands separators.
  bool is_formatted = false;
  std::string date_format;
  // The cycles, in days, that a timestamp has a sine and a cosine for.
  std::vector<double> periods;

  // The categories that have their own feature, in ascending order.
  std::vector<std::string> categories;
  // Whether the next feature is shared by all other categories. Without it they are encoded as zeros.
  bool has_other_bucket = false;
  bool splits_on_commas = false;
  // The remaining features of a category come from a table with these keys. See category_statistics.h.
  std::vector<std::string> statistics_keys;
  std::string statistics;
};

void to_json(nlohmann::json& json, const ColumnEncoding& encoding);
void from_json(const nlohmann::json& json, ColumnEncoding& encoding);

// Returns the part of a Dataset::encoding that affects the feature values. Given equal feature dimensions,
// one model can accept two inputs if and only if this part is equal for both.
nlohmann::json extract_feature_transform(const nlohmann::json& encoding);

}  // namespace shardsage::ingest
