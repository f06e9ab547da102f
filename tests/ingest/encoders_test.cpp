#include <shardsage/io/timestamps.h>

#include <random>

#include "ingest/files.h"

namespace shardsage::test {
namespace {

using testing::ElementsAre;

// A path over the rows of a node table, whose row i is make_row(i).
Files make_path_files(const std::string& header, int row_count,
                      const std::function<std::string(int)>& make_row) {
  Files files = {{"edges.csv", "src,dst\n"}, {"nodes.csv", "id," + header + "\n"}};
  for (int i = 0; i < row_count; ++i) {
    files["nodes.csv"] += fmt::format("{},{}\n", i, make_row(i));
    if (i > 0) files["edges.csv"] += fmt::format("{},{}\n", i - 1, i);
  }
  return files;
}

nlohmann::json fit_single_column(const std::string& name, const std::function<std::string(int)>& make_cell,
                                 InputOptions options = {}) {
  options.label_column = "none";
  const nlohmann::json columns =
      read_files(make_path_files(name, 400, make_cell), options).encoding.at("columns");
  return columns.empty() ? nlohmann::json{{"kind", "ignore"}} : columns[0];
}

TEST(Encoders, KindFollowsFromNameAndValues) {
  const auto get_kind = [](const char* name, const char* format, int modulus, int factor = 1) {
    return fit_single_column(
        name, [=](int i) { return fmt::format(fmt::runtime(format), i * 7 % modulus * factor); })["kind"];
  };
  EXPECT_EQ(get_kind("age", "{}", 60), "number");
  EXPECT_EQ(get_kind("grid", "{}", 20), "number");
  EXPECT_EQ(get_kind("price", "\"$1,{:03}.50\"", 400), "number");
  EXPECT_EQ(get_kind("shop_id", "{}", 20), "category");
  EXPECT_EQ(get_kind("shop_id", "{}", 400), "ignore");
  EXPECT_EQ(get_kind("area", "{:05}", 20, 501), "category");
  EXPECT_EQ(get_kind("email", "u{}@example.org", 400), "ignore");
  EXPECT_EQ(get_kind("bio", "likes long walks {}", 400), "text");
  EXPECT_EQ(get_kind("tags", "a|t{}", 5), "multi-category");
  EXPECT_EQ(get_kind("city", "\"Town {}, DC\"", 5), "category");
  EXPECT_EQ(get_kind("created_at", "17000{:05}", 400), "timestamp");
  EXPECT_EQ(fit_single_column("age", [](int i) { return std::to_string(i % 3); },
                              {.column_types = {"age=category"}})["width"],
            3);
}

TEST(Encoders, OnlyHeavyTailsAreCompressed) {
  std::mt19937 generator(1);
  std::normal_distribution<double> normal;
  EXPECT_EQ(fit_single_column("x", [&](int) { return fmt::to_string(normal(generator)); })["scale"], 0);
  EXPECT_EQ(fit_single_column("x", [](int i) { return i == 5 ? "1" : "0"; })["scale"], 0);
  const std::vector<float> features = read_dense_features(read_files(
      make_path_files("x", 400, [&](int) { return fmt::to_string(std::exp(3 * normal(generator))); })));
  EXPECT_LT(std::ranges::max(features), 5);
  EXPECT_LT(std::ranges::min(features), -1);
}

TEST(Encoders, AmbiguousDatesRequireFormat) {
  const auto make_date = [](int i) { return fmt::format("{}/{}/2024", 1 + i % 12, 1 + i % 11); };
  EXPECT_THAT([&] { fit_single_column("opened", make_date); }, fails_with("\"1/1/2024\"", "date_format"));
  EXPECT_EQ(fit_single_column("opened", make_date, {.date_format = "%m/%d/%Y"})["date-format"], "%m/%d/%Y");
}

TEST(Encoders, CategoryFeaturesDependNeitherOnOwnLabelNorOnHeldOutLabels) {
  const auto read_features = [](const std::function<bool(int)>& is_flipped) {
    return read_files(make_path_files("shop,label,split", 6000, [&](int i) {
      return fmt::format("s{},{},{}", i * 7 % 1100, int{(i * 7 % 1100 % 2 == 0) != is_flipped(i)},
                         i < 5000 ? "train" : "test");
    }));
  };
  const Dataset original = read_features([](int) { return false; });
  const std::vector<float> features = read_dense_features(original);
  const int64_t dimension = original.features.dimension;
  EXPECT_GT(std::abs(features[5001 * dimension - 1] - features[5002 * dimension - 1]), 1);
  EXPECT_TRUE(read_dense_features(read_features([](int i) { return i >= 5000; })) == features);
  const std::vector<float> changed = read_dense_features(read_features([](int i) { return i == 0; }));
  EXPECT_NEAR(changed[dimension - 1], features[dimension - 1], 0.04);
  EXPECT_FALSE(changed == features);
}

TEST(Encoders, VersionOneEncodingIsKept) {
  const InputOptions options{.encoding = nlohmann::json::parse(R"({"id": "id", "columns": [
      {"name": "x", "kind": "number", "width": 1, "mean": 1, "deviation": 2, "categories": []},
      {"name": "day", "kind": "category", "width": 2, "mean": 0, "deviation": 1, "categories": ["2024-01-01", "a|b"]}]})")};
  Files files = make_path_files("x,day", 2, [](int i) { return i == 0 ? "2001,a|b" : "3,2024-01-08"; });
  files["edges.csv"] = "src,dst,timestamp\n0,1,5\n";
  const Dataset dataset = read_files(files, options);
  EXPECT_THAT(read_dense_features(dataset), ElementsAre(1000, 0, 1, 1, 0, 0));
  EXPECT_TRUE(dataset.edge_times.empty());
}

TEST(Timestamps, ParsesOffsetsUnitsAndRejectsInvalidDates) {
  constexpr Time kExpected = 1'709'281'800'500'000;
  for (const char* text :
       {"2024-03-01T08:30:00.5", "2024-03-01 09:30:00.500+01:00", "2024-03-01T03:30:00.5-0500",
        "1709281800.5", "1709281800500", "1709281800500000000"})
    EXPECT_EQ(parse_time(text), kExpected) << text;
  EXPECT_EQ(format_time(kExpected), "2024-03-01T08:30:00.500000");
  EXPECT_EQ(format_time(parse_time("1950-05-20")), "1950-05-20");
  for (const char* text : {"2023-02-29", "24-03-01", "2024-03-01T25:00", "2024-03-01 tomorrow", ""})
    EXPECT_THAT([&] { parse_time(text); }, fails_with("is not a time")) << text;
}

}  // namespace
}  // namespace shardsage::test
