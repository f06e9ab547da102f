#include <shardsage/base/json_fields.h>
#include <shardsage/ingest/encoders/encoding.h>

namespace shardsage::ingest {

SHARDSAGE_DEFINE_JSON(ColumnEncoding, {
  field("name", record.name);
  field("kind", record.kind);
  field("width", record.dimension);
  field("mean", record.transform.mean);
  field("deviation", record.transform.stddev);
  field("center", record.transform.center);
  field("scale", record.transform.scale);
  field("missing-indicator", record.has_missing_indicator);
  field("formatted", record.is_formatted);
  field("date-format", record.date_format);
  field("periods", record.periods);
  field("categories", record.categories);
  field("other-bucket", record.has_other_bucket);
  field("split-on-commas", record.splits_on_commas);
  field("statistics-keys", record.statistics_keys);
  field("statistics", record.statistics);
})

nlohmann::json extract_feature_transform(const nlohmann::json& encoding) {
  nlohmann::json transform = nlohmann::json::object();
  if (!encoding.is_object()) return transform;
  const auto is_identity = [](const ColumnEncoding& column) {
    return column.kind == EncoderKind::vector && !column.has_missing_indicator;
  };
  for (const auto& [key, value] : encoding.items()) {
    if (value.is_object()) {
      if (nlohmann::json nested = extract_feature_transform(value); !nested.empty()) transform[key] = nested;
    } else if (key == "columns" || key == "edge-columns") {
      // Parsing adds the defaults of the fields that an older version did not write.
      const auto columns = value.get<std::vector<ColumnEncoding>>();
      if (!std::ranges::all_of(columns, is_identity)) transform[key] = columns;
    }
  }
  return transform;
}

}  // namespace shardsage::ingest
