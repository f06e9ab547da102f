#include <shardsage/ingest/tables/node_list.h>
#include <shardsage/io/table_writer.h>

#include "ingest/files.h"

namespace shardsage::test {
namespace {

using testing::ElementsAre;
using enum Split;

std::string parse_edge_table(const std::string& table, const InputOptions& options = {}) {
  return format_edges(read_files({{"edges.csv", table}}, options));
}

Files make_table_files(const std::string& nodes) {
  return {{"edges.csv", "src,dst\na,b\nc,d\n"}, {"nodes.csv", nodes}};
}

// A node table with the ids a to d and one additional column.
Files make_table_files(const std::string& name, const std::array<std::string, 4>& cells) {
  return make_table_files(
      fmt::format("id,{}\na,{}\nb,{}\nc,{}\nd,{}\n", name, cells[0], cells[1], cells[2], cells[3]));
}

TEST(EdgeTable, ParsesAllDialectsIdentically) {
  for (const char* table : {
           "src,dst\n1,2\n2,3\n",
           "1,2\n2,3",
           "\xef\xbb\xbfSource ; TARGET\r\n1;2\r\n\r\n2;3\r\n;\r\n",
           "from\tto\r1\t2\r2\t3\r",
           "  1   2 \n\n2\t 3\n",
           "# A graph, saved\n# FromNodeId\tToNodeId\n1\t2\n# half way\n2\t3\n",
           "% sym unweighted\n1 2\n2 3\n",
           "Our graph\nExported,today\n\nsrc,dst\n1,2\n2,3\n",
           "sep=|\nwho|whom\n1|2\n2|3\n",
           "\"src\", \"dst\"\n\"1\", \"2\"\n2 , 3\n",
           ",dst,src\n0,2,1\n1,3,2\n",
           "rating,user_id,friend_id\n7,1,2\n8,2,3\n",
           "src,dst,\n1,2,\n2,3,\n",
           "src dst\n\"r1\" 1 2\n\"r2\" 2 3\n",
           "src,dst\n1,2\nsrc,dst\n2,3\n",
           "1 2\n2 3\n#5 6\n",
           "src,dst\n1,2\n%7,8\n2,3\n",
           "1 2 {'a': 1, 'b': 2}\n2 3 {'a': 1, 'b': 2}\n",
       }) {
    EXPECT_EQ(parse_edge_table(table), "1>2 2>3") << table;
  }
  const std::u16string_view utf16 = u"\ufeffsrc\tdst\r\n猫\t😀\r\n";
  EXPECT_EQ(parse_edge_table({reinterpret_cast<const char*>(utf16.data()), 2 * utf16.size()}), "猫>😀");
}

TEST(EdgeTable, ComparesIdsAsExactStrings) {
  EXPECT_EQ(read_files({{"edges.csv", "007,7\n9007199254740993,9007199254740992\n"}}).node_count, 4);
  EXPECT_EQ(parse_edge_table("src,dst\n#tag,NA\n\"a,\"\"b\"\"\nc\",Юля\n"), "#tag>NA a,\"b\"\nc>Юля");
  EXPECT_EQ(parse_edge_table("node1,node2\nnode3,node4\n"), "node1>node2 node3>node4");
  EXPECT_EQ(parse_edge_table("protein1,protein2\nP12,P40\nP40,P7\n"), "P12>P40 P40>P7");
  EXPECT_EQ(parse_edge_table("src,dst\n#1,a\n#2,b\n7,c\n"), "#1>a #2>b 7>c");
  EXPECT_EQ(parse_edge_table("ann,bob\nbob,cy\n"), "ann>bob bob>cy");
  EXPECT_EQ(read_files({{"edges.csv", "1000000000000000,5\n"}}).node_count, 2);
  EXPECT_THAT(read_files({{"edges.csv", "7,7.0\n7,x\n"}}), has_note("\"7.0\" and \"7\" look alike"));
}

TEST(NodeTable, RejectsOneBasedEdgesWithoutIdColumn) {
  const std::string nodes = "age,label\n3.5,a\n4.5,b\n9.5,a\n";
  EXPECT_THAT(make_reader({{"edges.csv", "1,2\n2,3\n"}, {"nodes.csv", nodes}}), fails_with("one-based"));
  EXPECT_EQ(read_files({{"edges.csv", "0,1\n1,2\n"}, {"nodes.csv", nodes}}).node_count, 3);
}

TEST(NodeTable, NoLabelOptionSelectsUnlabeledValues) {
  const Files regions = make_table_files("label", {"NA", "EU", "AS", ""});
  EXPECT_THAT(make_reader(regions), fails_with("no_label"));
  EXPECT_THAT(read_files(regions, {.no_label = {"none"}}).labels.classes, ElementsAre(2, 1, 0, -1));
  EXPECT_THAT(read_files(regions, {.no_label = {"NA"}}).labels.classes, ElementsAre(-1, 1, 0, -1));
  const Files ratings = make_table_files("label", {"-1", "0", "1", "9"});
  EXPECT_THAT(read_files(ratings), has_note("no_label=none"));
  EXPECT_THAT(read_files(ratings, {.no_label = {"9"}}).labels.names,
              testing::UnorderedElementsAre("-1", "0", "1"));
}

TEST(NodeTable, PlusMinusOneArrayIsTwoClasses) {
  const Labels labels = read_files({{"edges.npy", make_npy<int32_t>("<i4", {2, 3}, {0, 1, 2, 1, 2, 0})},
                                    {"labels.npy", make_npy<int32_t>("<i4", {3}, {1, -1, 1})}})
                            .labels;
  EXPECT_THAT(labels.names, ElementsAre("-1", "1"));
  EXPECT_THAT(labels.classes, ElementsAre(1, 0, 1));
}

TEST(EdgeTable, AmbiguousInputRequiresOptions) {
  const auto make_edge_reader = [](const char* table) { return make_reader({{"edges.csv", table}}); };
  EXPECT_THAT(make_edge_reader("ann,bob\ncy,dee\n"), fails_with("row 1", "edges_header"));
  EXPECT_EQ(parse_edge_table("ann,bob\ncy,dee\n", {.edges_header = "no"}), "ann>bob cy>dee");
  EXPECT_EQ(parse_edge_table("0,1\n5,6\n", {.edges_header = "yes"}), "5>6");
  EXPECT_THAT(make_edge_reader("about 1,2\n2,3\n3,4\n"), fails_with("row 1", "edges_header"));
  EXPECT_THAT(make_edge_reader("p,q,r\n1,2,3\n"), fails_with("src_column"));
  EXPECT_EQ(parse_edge_table("p,q,r\n1,2,3\n", {.src_column = "R", .dst_column = "1"}), "3>1");
  EXPECT_EQ(parse_edge_table("1,2.0\n2,3.0\n3,1.0\n"), "1>2 2>3 3>1");
  EXPECT_THAT(make_edge_reader("1,2.0\n2,3.0\n3,1.0\n3,x\n"), fails_with("two representations"));
}

TEST(EdgeTable, ErrorsReportRowNumber) {
  const auto make_edge_reader = [](const char* table) { return make_reader({{"edges.csv", table}}); };
  EXPECT_THAT(make_edge_reader("# note\nsrc,dst\n1,2\n\n3\n4,5\n"), fails_with("edges.csv, row 5", "1 cell"));
  EXPECT_THAT(make_edge_reader("src,dst\n1,2\n3,\n"), fails_with("row 3, column \"dst\"", "empty"));
  EXPECT_THAT(make_edge_reader("src,dst\n1,2\n3,\"4\n5,6\n"), fails_with("row 3", "quote"));
  EXPECT_THAT(make_edge_reader("src,dst\n1,2\nK\xf6ln,2\n"), fails_with("row 3", "UTF-8"));
  EXPECT_THAT(make_edge_reader("src,dst,weight\n1,2,heavy\n"), fails_with("row 2", "\"heavy\""));
}

TEST(EdgeTable, ReadsWeightAndSplitColumns) {
  const Dataset dataset = read_files({{"edges.csv", "src;dst;Weight;part\n1;2;0,5;train\n2;3;2;Test\n"}});
  EXPECT_THAT(read_edge_weights(dataset), ElementsAre(0.5, 2));
  EXPECT_THAT(dataset.edge_splits, ElementsAre(train, test));
  EXPECT_FALSE(read_files({{"edges.csv", "1,2,9\n"}}).edges.weighted);
  EXPECT_THAT(read_edge_weights(read_files({{"edges.csv", "1,2,9\n"}}, {.weight_column = "3"})),
              ElementsAre(9));
}

TEST(EdgeTable, ParsesRowsAcrossBlockBoundaries) {
  for (const char* format : {"\"n\n{}\",\"n\n{}\"\r\n", "n{}  \t n{}\r\n"}) {
    std::string table = format[0] == 'n' ? "src dst\n" : "src,dst\n";
    EdgePairs expected;
    for (InputIndex i = 0; i < 150'000; ++i) {
      table += fmt::format(fmt::runtime(format), i, i / 3);
      expected.emplace_back(i, i / 3);
    }
    EXPECT_TRUE(read_edge_pairs(read_files({{"edges.csv", table}})) == expected);
    EXPECT_THAT(make_reader({{"edges.csv", table + "x\n"}}), fails_with("row 150002"));
  }
}

TEST(NodeTable, ExcludesNonFeatureColumns) {
  const Dataset dataset =
      read_files(make_table_files(",bio,Node ID,account_id,age,city,vec,member,label,label_id,part\n"
                                  "0,one,d,51,10,Oslo,\"[1, 2]\",True,spam,1,train\n"
                                  "1,two,c,72,30,Bonn,\"[3, 4]\",False,ham,0,val\n"
                                  "2,three,b,33,10,Oslo,\"[5, 6]\",True,,0,train\n"
                                  "3,four,a,94,30,,\"[7, 8]\",False,spam,1,test\n"));
  EXPECT_EQ(read_edge_pairs(dataset), (EdgePairs{{3, 2}, {1, 0}}));
  EXPECT_EQ(read_dense_features(dataset), (std::vector<float>{-1, 0, 1, 1, 2, 1, 1, 1, 0, 3, 4, -1,  //
                                                              -1, 0, 1, 5, 6, 1, 1, 0, 0, 7, 8, -1}));
  EXPECT_THAT(dataset.labels.classes, ElementsAre(1, 0, -1, 1));
  EXPECT_THAT(dataset.splits, ElementsAre(train, valid, none, test));
  EXPECT_THAT(dataset, has_note("\"bio\" (unique values)"));
}

TEST(NodeTable, OptionsSelectColumns) {
  const Files files = make_table_files("id,x1,x2,z,topic\na,0,0,1,p\nb,2,0,1,q\nc,0,2,1,p\nd,2,2,1,q\n");
  const Dataset dataset = read_files(files, {.label_column = "Topic", .feature_columns = {"x*"}});
  EXPECT_THAT(read_dense_features(dataset), ElementsAre(-1, -1, 1, -1, -1, 1, 1, 1));
  EXPECT_THAT(dataset.labels.names, ElementsAre("p", "q"));
  EXPECT_THAT(make_reader(files, {.label_column = "topic", .feature_columns = {"topic"}}),
              fails_with("cannot be a feature"));
  EXPECT_THAT(make_reader(files, {.label_column = "tpoic"}), fails_with("\"tpoic\"", "\"topic\""));
  EXPECT_THAT(make_reader(files, {.split_column = "fold"}), fails_with("\"fold\""));
  EXPECT_THAT(make_reader(make_table_files("id,label,class\na,1,2\n")), fails_with("label_column"));
}

TEST(NodeTable, RejectsMalformedCells) {
  for (const char* cell : {"inf", "about 3", "\"1,234\"", "\"1.234,5\"", "\"2,5\"", "(3)"}) {
    EXPECT_THAT(make_reader(make_table_files("age", {"1", "2", cell, "4"})),
                fails_with("nodes.csv, row 4, column \"age\""))
        << cell;
  }
  EXPECT_THAT(
      read_dense_features(read_files(make_table_files("age", {"1", "3", "", "NA"}), {.fill_missing = true})),
      ElementsAre(-1, 1, 0, 0));
  EXPECT_THAT(read_dense_features(read_files(make_table_files("age", {"1", "3", "", "NA"}))),
              ElementsAre(-1, 0, 1, 0, 0, 1, 0, 1));
  EXPECT_THAT(make_reader(make_table_files("vec", {"1 2", "3 4", "5 6 7", "8 9"})),
              fails_with("row 4", "vector of 2"));
  EXPECT_THAT(make_reader(make_table_files("split", {"train", "test", "tset", ""})),
              fails_with("row 4", "\"tset\""));
  EXPECT_THAT(make_reader(make_table_files("id,train_mask,test_mask\na,1,1\n")),
              fails_with("\"a\" is in two splits"));
  EXPECT_THAT(make_reader(make_table_files("id,x\na,1\nb,2\na,3\n")), fails_with("row 4", "\"a\""));
  EXPECT_THAT(make_reader(make_table_files("id,x\na,1\nb,2\nc,3\nd,4\nTotal,10\n")), fails_with("totals"));
}

TEST(NodeTable, AllowsMissingNodesUpToHalf) {
  const Dataset dataset = read_files(make_table_files("id,x,label\nc,0,p\nb,2,q\n"));
  EXPECT_EQ(dataset.names[2], "a");
  EXPECT_THAT(read_dense_features(dataset), ElementsAre(-1, 1, 0, 0));
  EXPECT_THAT(dataset.labels.classes, ElementsAre(0, 1, -1, -1));
  EXPECT_THAT(dataset, has_note("2 ids, such as \"a\""));
  EXPECT_THAT(make_reader(make_table_files("id,x\nA,1\nB,2\nc,3\n")), fails_with("don't match", "3 of 4"));
}

TEST(NodeTable, InfersLabelKindFromCells) {
  const auto read_labels = [](const std::array<std::string, 4>& cells) {
    return read_files(make_table_files("label", cells)).labels;
  };
  EXPECT_THAT(read_labels({"10", "9.0", "-1", "007"}).names, ElementsAre("007", "9", "10"));
  EXPECT_THAT(read_labels({"-1", "1", "1", ""}).classes, ElementsAre(0, 1, 1, -1));
  EXPECT_THAT(read_labels({"0.5", "-1", "2", "3"}).values, ElementsAre(0.5, -1, 2, 3));
  EXPECT_THAT(read_labels({"3;17", "3", "17", "17;3"}).values, ElementsAre(1, 1, 1, 0, 0, 1, 1, 1));
  EXPECT_THAT(read_labels({"\"['p', 'q']\"", "['p']", "[]", ""}).names, ElementsAre("p", "q"));
  EXPECT_THAT(read_labels({"=1+1", "a;b", "e\u0301", "\u00e9"}).names, ElementsAre("=1+1", "a;b", "\u00e9"));
  EXPECT_THAT(read_files(make_table_files("label", {"spam", "Spam", "ham", "ham"})), has_note("look alike"));
  const Dataset multilabel = read_files(make_table_files("id,t1,t2\na,1,1\nb,0,1\n"), {.label_column = "t*"});
  EXPECT_EQ(multilabel.labels.kind, LabelKind::multilabel);
  EXPECT_THAT(multilabel.labels.names, ElementsAre("t1", "t2"));
}

TEST(Features, MatchesArrayRowsToNodesUnambiguously) {
  const auto make_files = [](const char* nodes) {
    Files files = {{"edges.csv", "2,0\n"}, {"features.npy", make_npy<float>("<f4", {3, 1}, {10, 11, 12})}};
    if (nodes != nullptr) files["nodes.csv"] = nodes;
    return files;
  };
  EXPECT_EQ(read_edge_pairs(read_files(make_files(nullptr))), (EdgePairs{{2, 0}}));
  EXPECT_THAT(read_dense_features(read_files(make_files("id,label\n2,p\nx,q\n0,p\n"))),
              ElementsAre(10, 11, 12));
  EXPECT_THAT(read_dense_features(read_files(make_files("id\n2\n"))), ElementsAre(12, 10, 11));
  const Files shuffled = make_files("id,age,label\n2,0,p\n0,0,q\n1,0,p\n");
  EXPECT_THAT(make_reader(shuffled), fails_with("feature_rows"));
  EXPECT_THAT(read_dense_features(read_files(shuffled, {.feature_rows = "id"})), ElementsAre(12, 10, 11));
  EXPECT_THAT(
      read_dense_features(read_files(shuffled, {.feature_columns = {"age"}, .feature_rows = "table"})),
      ElementsAre(10, 0, 11, 0, 12, 0));
  Files out_of_range = make_files(nullptr);
  out_of_range["edges.csv"] = "1,3\n";
  EXPECT_THAT(make_reader(out_of_range), fails_with("\"3\" is not a row of", "features.npy"));
}

TEST(Encoding, NewDataIsEncodedAsInTraining) {
  const Dataset training =
      read_files(make_table_files("id,age,city,topic\na,10,Oslo,p\nb,30,Bonn,q\nc,10,Oslo,p\nd,30,Bonn,q\n"),
                 {.label_column = "topic"});
  const InputOptions options{.encoding = nlohmann::json::parse(training.encoding.dump())};
  const Dataset inference =
      read_files(make_table_files("city,extra,id,age\nOslo,1,a,50\nRiga,2,b,20\n"), options);
  EXPECT_THAT(read_dense_features(inference), ElementsAre(3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0));
  EXPECT_EQ(inference.encoding.at("columns"), training.encoding.at("columns"));
  EXPECT_EQ(inference.labels.kind, LabelKind::none);
  EXPECT_THAT(make_reader(make_table_files("id,age\na,1\nb,2\n"), options),
              fails_with("\"city\"", "trained"));

  const Dataset indexed = read_files({{"edges.csv", "1,2\n"}, {"f.json", R"({"2": [2, 0, 2], "1": []})"}});
  EXPECT_THAT(read_dense_features(indexed), ElementsAre(0, 0, 0, 1, 0, 1));
  const Dataset extra_indices = read_files({{"edges.csv", "1,2\n"}, {"f.json", R"({"1": [1, 9], "2": []})"}},
                                           {.encoding = indexed.encoding});
  EXPECT_THAT(read_dense_features(extra_indices), ElementsAre(0, 1, 0, 0, 0, 0));
}

TEST(TableWriter, QuotesTextAndEscapesFormulasInCsv) {
  const ScratchDirectory directory;
  TableWriter writer(directory / "out.csv", {{"id"}, {"part", ColumnType::integer}, {"p", ColumnType::real}},
                     IfExists::fail);
  for (const char* id : {"-5", "007", "a,\"b\"\n", "=1+1", "@ada", "@SUM(1)", "'=1+1"}) {
    writer.append({std::vector<std::string>{id}, std::vector<int64_t>{-1}, std::vector{0.1F}});
  }
  EXPECT_FALSE(exists(directory / "out.csv"));
  writer.finish();
  EXPECT_EQ(read_text(directory / "out.csv"),
            "id,part,p\n-5,-1,0.1\n\"007\",-1,0.1\n\"a,\"\"b\"\"\n\",-1,0.1\n\"'=1+1\",-1,0.1\n@ada,-1,0.1\n"
            "\"'@SUM(1)\",-1,0.1\n\"''=1+1\",-1,0.1\n");
}

TEST(TableWriter, LeavesNoFileUnlessFinished) {
  const ScratchDirectory directory;
  for (const char* name : {"out.csv", "out.parquet"}) {
    TableWriter writer(directory / name, {{"id"}}, IfExists::replace);
    EXPECT_THAT([&] { writer.append({std::vector{1.0F}}); }, fails_with("do not match the schema"));
  }
  EXPECT_TRUE(is_empty(directory.path()));
}

TEST(NodeList, ReadsBackWrittenIds) {
  const std::vector<std::string> ids = {"007", "7", "New York", "=1+1", " a;\"b\"\n", "猫"};
  NodeNames names{.indptr = {0}};
  for (const std::string& id : ids) names.indptr.push_back(std::ssize(names.bytes += id));
  const ScratchDirectory directory;
  for (const char* name : {"ids.csv", "ids.tsv", "ids.parquet"}) {
    TableWriter writer(directory / name, {{"id"}}, IfExists::replace);
    writer.append({ids});
    writer.append({std::vector{ids[1]}});
    writer.finish();
    EXPECT_THAT(read_node_rows(directory / name, names, 6, 1).nodes[0], ElementsAre(0, 1, 2, 3, 4, 5, 1))
        << name;
  }
  write_text(directory / "list", "New York\n7\n");
  EXPECT_THAT(read_node_rows(directory / "list", names, 6, 1).nodes[0], ElementsAre(2, 1));
  write_text(directory / "list", "7\n8\n");
  EXPECT_THAT([&] { read_node_rows(directory / "list", names, 6, 1); }, fails_with("row 2", "no node \"8\""));
  write_text(directory / "pairs.npy", make_npy<int32_t>("<i4", {2, 3}, {0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(read_node_rows(directory / "pairs.npy", {}, 6, 2).nodes,
              ElementsAre(ElementsAre(0, 1, 2), ElementsAre(3, 4, 5)));
}

}  // namespace
}  // namespace shardsage::test
