#include <shardsage/io/timestamps.h>

#include "ingest/files.h"

namespace shardsage::test {
namespace {

using testing::ElementsAre;
using testing::Field;
using enum Split;

Files make_shop_database() {
  return {{"graph.yaml", R"(
nodes:
  customer: {file: customers.csv}
  order: {file: orders.csv, id-column: order, time-column: day, foreign-keys: {customer: customer, shop: shop}}
  line: {file: lines.csv, id-column: none, time-from: order, foreign-keys: {order: order}}
  shop: {}
targets: {file: targets.csv, node-type: customer, label-column: churned}
)"},
          {"customers.csv", "customer_id,age\n7,20\n8,40\n"},
          {"orders.csv",
           "order,customer,shop,day,total\n1,7,a,2024-01-01,1\n2,8.0,b,2024-01-02,3\n3,9,a,2024-03-01,500\n4,"
           ",a,,9\n"},
          {"lines.csv", "order,count\n2,1\n5,1\n"},
          {"targets.csv",
           "customer_id,date,churned\n7,2024-02-01,0\n8,2024-02-01,1\n7,2024-03-01,1\n8,2024-04-01,0\n"}};
}

TEST(Schema, ForeignKeysBecomeEdgeTypes) {
  const Dataset dataset = read_files(make_shop_database());
  EXPECT_THAT(dataset.node_types,
              ElementsAre(Field(&NodeType::node_count, 2), Field(&NodeType::node_count, 4),
                          Field(&NodeType::node_count, 2), Field(&NodeType::node_count, 2)));
  EXPECT_THAT(dataset.edge_types,
              ElementsAre(Field(&EdgeType::name, "order.customer"), Field(&EdgeType::name, "order.shop"),
                          Field(&EdgeType::name, "line.order")));
  EXPECT_EQ(format_edges(dataset), "1>7 2>8 1>a 2>b 3>a 0>2");
  EXPECT_THAT(dataset.edge_type_indices, ElementsAre(0, 0, 1, 1, 1, 2));
  EXPECT_THAT(dataset, has_note("1 empty and 1 dangling"));
  EXPECT_EQ(dataset.node_times[6], parse_time("2024-01-02"));
  EXPECT_EQ(dataset.node_times[7], kNoTime);
}

TEST(Schema, TargetsAreSplitByTimeAndEncodersSeeOnlyTrainingPeriod) {
  const Dataset dataset = read_files(make_shop_database());
  EXPECT_THAT(dataset.targets.nodes, ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(dataset.targets.splits, ElementsAre(train, train, valid, test));
  EXPECT_EQ(dataset.valid_from, parse_time("2024-03-01"));
  std::vector<float> totals(4);
  dataset.node_types[1].features.read_dense(0, totals);
  EXPECT_THAT(totals, ElementsAre(-1, 1, 498, 7));
  EXPECT_THAT(read_files(make_shop_database(), {.valid_from = "2024-03-15", .test_from = "2024-05-01"})
                  .targets.splits,
              ElementsAre(train, train, train, valid));
}

TEST(Schema, PrintedSchemaGivesTheSameGraph) {
  Files files = make_shop_database();
  const ScratchDirectory directory;
  for (const auto& [name, bytes] : files) write_text(directory / name, bytes);
  const Dataset printed = read_files({{"graph.yaml", describe_schema({.data = directory.path()})}});
  EXPECT_EQ(format_edges(printed), format_edges(read_files(files)));
  EXPECT_EQ(printed.encoding, read_files(files).encoding);
}

TEST(Schema, TimesThatWouldRevealTheFutureAreErrors) {
  const auto edit_database = [](const std::string& file, const std::string& from, const std::string& to) {
    Files files = make_shop_database();
    files[file].replace(files[file].find(from), from.size(), to);
    return files;
  };
  Files files = edit_database("graph.yaml", "time-column: day, ", "");
  files["graph.yaml"].replace(files["graph.yaml"].find("time-from: order, "), 18, "");
  EXPECT_THAT(make_reader(files), fails_with("orders.csv", "\"day\"", "time-column"));
  files = edit_database("graph.yaml", "time-from: order, foreign-keys: {", "foreign-keys: {count: shop, ");
  EXPECT_THAT(make_reader(files), fails_with("lines.csv has no times", "time-from"));
  files = make_shop_database();
  files["orders.csv"] = "order,customer,shop,day\n1,7,a,45292\n2,8,b,45293\n";
  EXPECT_THAT(make_reader(files), fails_with("orders.csv are small numbers"));
  files = make_shop_database();
  files["targets.csv"] = "customer_id,period,churned\n7,Q1,0\n8,Q2,1\n";
  EXPECT_THAT(make_reader(files), fails_with("targets.csv has no column of times"));
  for (const char* month : {"2024-02", "202402", "20240201000000"}) {
    files["targets.csv"] = fmt::format("customer_id,date,churned\n7.0,{0},0\n8.0,{0},1\n", month);
    EXPECT_THAT(read_files(files).targets.times, testing::Each(parse_time("2024-02-01"))) << month;
  }
}

TEST(Schema, ErrorsNameLineAndKey) {
  const auto make_schema_reader = [](const std::string& yaml) {
    return make_reader(
        {{"graph.yaml", yaml}, {"e.csv", "src,dst\n1,2\n"}, {"n.csv", "id,up,x\n1,2,0.5\n2,1,0.7\n"}});
  };
  EXPECT_THAT(make_schema_reader("edges:\n  e: {file: e.csv,\n    src_column: src}"),
              fails_with("line 3", "\"src_column\"", "src-column"));
  EXPECT_THAT(make_schema_reader("edges:\n  e: {file: e.csv}\n  e: {file: e.csv}"),
              fails_with("line 3", "twice"));
  EXPECT_THAT(make_schema_reader("edges: {e: {}}"), fails_with("no file"));
  EXPECT_THAT(make_schema_reader("edges: [a"), fails_with("graph.yaml, line"));
  EXPECT_THAT(make_schema_reader("data: ."), fails_with("schema itself"));
  EXPECT_THAT(
      make_schema_reader("nodes: {a: {}, b: {}}\nedges: {e: {file: e.csv, src-type: a, dst-type: c}}"),
      fails_with("\"c\"", "a, b"));
  EXPECT_THAT(make_schema_reader("nodes: {n: {file: n.csv, time-from: up, foreign-keys: {up: n}}}"),
              fails_with("back to itself"));
  EXPECT_THAT(
      make_schema_reader("nodes: {n: {file: n.csv, column-types: {x: float}}}\nedges: {e: {file: e.csv}}"),
      fails_with("'float'", "multi-category"));
}

TEST(EndpointTypes, OverlappingIdsAreSeparateOnlyIfNamesOrOptionsSaySo) {
  const auto count_nodes = [](const std::string& header, const InputOptions& options = {}) {
    return read_files({{"edges.csv", header + "\n1,2\n2,3\n"}}, options).node_count;
  };
  EXPECT_EQ(count_nodes("userId,movieId"), 4);
  EXPECT_EQ(count_nodes("user_id,friend_id"), 3);
  EXPECT_EQ(count_nodes("userId,movieId", {.src_column = "userId", .dst_column = "movieId"}), 3);
  EXPECT_THAT([&] { count_nodes("author_id,paper_id"); }, fails_with("src_type=author", "dst_type=paper"));
  EXPECT_EQ(count_nodes("author_id,paper_id", {.src_type = "author", .dst_type = "paper"}), 4);
  EXPECT_EQ(count_nodes("employee_id,manager_id", {.src_type = "person", .dst_type = "person"}), 3);
}

TEST(EndpointTypes, NodeTableDescribesOneSideOrBoth) {
  Files files = {{"edges.csv", "user_id,item_id\nu1,i1\nu2,i1\n"}, {"nodes.csv", "id,x\ni1,0.5\ni2,0.7\n"}};
  const Dataset one_side = read_files(files);
  ASSERT_THAT(one_side.node_types,
              ElementsAre(Field(&NodeType::name, "item"), Field(&NodeType::name, "user")));
  EXPECT_EQ(one_side.node_types[0].features.dimension, 1);
  EXPECT_EQ(format_edges(one_side), "u1>i1 u2>i1");
  files["nodes.csv"] += "u1,0.1\nu2,0.2\n";
  EXPECT_TRUE(read_files(files).node_types.empty());
}

TEST(EdgeColumns, TypeColumnGivesEdgeTypes) {
  const Dataset dataset = read_files({{"edges.csv", "head,relation,tail\na,r2,b\nb,r1,c\nc,r2,a\n"}},
                                     {.edge_type_column = "relation"});
  EXPECT_THAT(dataset.edge_types, ElementsAre(Field(&EdgeType::name, "r1"), Field(&EdgeType::name, "r2")));
  EXPECT_THAT(dataset.edge_type_indices, ElementsAre(1, 0, 1));
}

TEST(EdgeColumns, PlainTimeIsUsedAndUnclearTimeIsAnError) {
  const auto make_files = [](const std::string& name, const std::string& format) {
    Files files = {{"edges.csv", "src,dst," + name + "\n"}};
    for (int i = 0; i < 20; ++i)
      files["edges.csv"] += fmt::format("{},{},{}\n", i, i + 1, fmt::format(fmt::runtime(format), 20 - i));
    return files;
  };
  for (const auto& [name, format] : {std::pair("when", "2024-01-{:02}"),
                                     {"sent_at", "17000000{:02}"},
                                     {"timestamp", "{}"},
                                     {"date", "202401{:02}"},
                                     {"day", "{}/01/2024"}}) {
    const std::vector<Split> splits = read_files(make_files(name, format)).edge_splits;
    ASSERT_EQ(splits.size(), 20) << name;
    EXPECT_THAT(std::vector(splits.begin(), splits.begin() + 7),
                ElementsAre(test, test, test, valid, valid, valid, train))
        << name;
  }
  EXPECT_THAT(make_reader(make_files("time", "{}")), fails_with("time_column=none"));
  EXPECT_TRUE(read_files(make_files("amount", "17000000{:02}")).edge_times.empty());
  EXPECT_TRUE(read_files(make_files("timestamp", "{}"), {.time_column = "none"}).edge_times.empty());
  EXPECT_THAT(make_reader(make_files("x", "{}"), {.valid_from = "5"}),
              fails_with("valid_from has no effect"));
}

TEST(DglCsv, ReadsSeveralTypesAndRejectsSeveralGraphs) {
  Files files = {{"meta.yaml",
                  "edge_data:\n- {file_name: e.csv, etype: [user, likes, item]}\n"
                  "node_data:\n- {file_name: u.csv, ntype: user}\n- {file_name: i.csv, ntype: item}\n"},
                 {"e.csv", "src_id,dst_id\n0,0\n1,0\n"},
                 {"u.csv", "node_id\n0\n1\n"},
                 {"i.csv", "node_id\n0\n"}};
  EXPECT_EQ(read_edge_pairs(read_files(files)), (EdgePairs{{0, 2}, {1, 2}}));
  files["e.csv"] = "graph_id,src_id,dst_id\n0,0,0\n1,1,0\n";
  EXPECT_THAT(make_reader(files), fails_with("several graphs"));
}

}  // namespace
}  // namespace shardsage::test
