#include <shardsage/base/enum_names.h>
#include <shardsage/base/json_fields.h>

#include "support/expect.h"

namespace shardsage {

enum class TestCodec { raw, zstd };
template <>
inline constexpr std::array kEnumNames<TestCodec>{"raw", "zstd"};

struct TestRecord {
  int row_count = 7;
  TestCodec codec = TestCodec::raw;
};

SHARDSAGE_DEFINE_JSON(TestRecord, {
  field("rows", record.row_count);
  field("codec", record.codec);
})

TEST(JsonFields, KeysAreExplicitAndEnumeratorsAreNames) {
  EXPECT_EQ(nlohmann::json(TestRecord{3, TestCodec::zstd}).dump(), R"({"codec":"zstd","rows":3})");
}

TEST(JsonFields, AnAbsentKeyKeepsItsDefault) {
  const auto record = nlohmann::json::parse(R"({"codec": "zstd"})").get<TestRecord>();
  EXPECT_EQ(record.row_count, 7);
  EXPECT_EQ(record.codec, TestCodec::zstd);
}

TEST(JsonFields, AnUnknownEnumeratorIsAnError) {
  EXPECT_THAT([] { nlohmann::json::parse(R"({"codec": "lz4"})").get<TestRecord>(); },
              test::fails_with("raw, zstd", "'lz4'"));
}

}  // namespace shardsage
