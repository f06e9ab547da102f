#include <set>

#include "ingest/files.h"
#include "support/graphs.h"

namespace shardsage::test {
namespace {

using testing::ElementsAre;
using enum Split;

std::string make_int64_npy(const std::vector<int64_t>& shape, const std::vector<int64_t>& values) {
  return make_npy("<i8", shape, values);
}
std::string make_int64_npy(const std::vector<int64_t>& values) {
  return make_int64_npy({std::ssize(values)}, values);
}

// A path graph of four nodes in the native layout. `files` overrides or adds files.
Files make_native_files(Files files = {}) {
  files.merge(Files{{"edges.npy", make_int64_npy({2, 3}, {0, 1, 2, 1, 2, 3})},
                    {"features.npy", make_npy<float>("<f4", {4, 1}, {1, 2, 3, 4})},
                    {"labels.npy", make_int64_npy({0, 1, -1, 1})}});
  return files;
}

TEST(Native, ReadsAllArrays) {
  const Dataset dataset =
      read_files(make_native_files({{"weights.npy", make_npy<double>("<f8", {3}, {0.5, 2, 3})},
                                    {"train.npy", make_int64_npy({0, 2})},
                                    {"val_mask.npy", make_npy<uint8_t>("|b1", {4}, {0, 1, 0, 0})},
                                    {"test.npy", make_int64_npy({3})}}));
  EXPECT_EQ(read_edge_pairs(dataset), (EdgePairs{{0, 1}, {1, 2}, {2, 3}}));
  EXPECT_THAT(read_edge_weights(dataset), ElementsAre(0.5, 2, 3));
  EXPECT_THAT(read_dense_features(dataset), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(dataset.labels.classes, ElementsAre(0, 1, -1, 1));
  EXPECT_THAT(dataset.splits, ElementsAre(train, valid, none, test));
  EXPECT_TRUE(dataset.names.empty());
}

TEST(Native, ReadsArbitraryEdgeRanges) {
  constexpr int kEdgeCount = 20'000;
  std::vector<int64_t> endpoints(2 * kEdgeCount);
  for (size_t i = 0; i < endpoints.size(); ++i) endpoints[i] = i * 7919 % 1000;
  for (const bool planar : {true, false}) {
    const Dataset dataset = read_files({{"edges.npy", planar ? make_int64_npy({2, kEdgeCount}, endpoints)
                                                             : make_int64_npy({kEdgeCount, 2}, endpoints)}});
    EXPECT_TRUE(rc::check([&] {
      const int begin = *rc::gen::inRange(0, kEdgeCount);
      std::vector<InputIndex> sources(*rc::gen::inRange(0, kEdgeCount - begin + 1));
      std::vector<InputIndex> destinations(sources.size());
      dataset.edges.read(begin, {sources, destinations});
      bool matches = true;
      for (size_t i = 0, edge = begin; i < sources.size(); ++i, ++edge) {
        matches &= sources[i] == endpoints[planar ? edge : 2 * edge] &&
                   destinations[i] == endpoints[planar ? kEdgeCount + edge : 2 * edge + 1];
      }
      RC_ASSERT(matches);
    }));
  }
}

TEST(Native, ErrorsReportFileAndCause) {
  const auto make_reader_with = [](const char* name, const std::string& bytes) {
    return make_reader(make_native_files({{name, bytes}}));
  };
  EXPECT_THAT(make_reader_with("edges.npy", make_int64_npy({2, 3}, {0, 1, -1, 1, 2, 3})),
              fails_with("edges.npy", "edge 2", "id -1"));
  EXPECT_THAT(make_reader_with("edges.npy", make_int64_npy({3, 2}, {0, 1, 1, 4, 2, 3})),
              fails_with("edges.npy", "edge 1", "id 4"));
  EXPECT_THAT(make_reader_with("edges.npy", make_int64_npy({3, 1}, {0, 1, 2})),
              fails_with("edges.npy", "(3, 1)"));
  EXPECT_THAT(make_reader_with("edges.npy", make_npy<float>("<f4", {2, 1}, {0, 1.5})),
              fails_with("edges.npy", "1.5", "not an integer"));
  EXPECT_THAT(make_reader_with("edges.npy", "0,1\n"), fails_with("edges.npy", "not a .npy"));
  EXPECT_THAT(make_reader_with("labels.npy", make_int64_npy({0, 1, 1})),
              fails_with("labels.npy has 3 rows", "features.npy has 4"));
  EXPECT_THAT(make_reader_with("labels.npy", make_npy_header("|O", {4})),
              fails_with("labels.npy", "pickled"));
  EXPECT_THAT(make_reader_with("weights.npy", make_int64_npy({1})), fails_with("weights.npy", "3 edges"));
  EXPECT_THAT(make_reader_with("train.npy", make_int64_npy({0, 9})),
              fails_with("train.npy", "row 1", "id 9"));
  for (const float non_finite : {NAN, INFINITY}) {
    EXPECT_THAT(make_reader_with("features.npy", make_npy<float>("<f4", {4, 1}, {1, 2, non_finite, 4})),
                fails_with("features.npy", "row 2, column 0"));
  }
  EXPECT_THAT(make_reader(make_native_files(
                  {{"train.npy", make_int64_npy({0, 1})}, {"test.npy", make_int64_npy({1})}})),
              fails_with("test.npy", "node 1", "train and test"));
  EXPECT_THAT(make_reader({{"labels.npy", make_int64_npy({0})}}), fails_with("no edges.npy"));
  EXPECT_THAT(make_reader(make_native_files(), {.split = 1}), fails_with("split=1"));
}

TEST(Limits, RejectsOversizedHeaderCounts) {
  constexpr int64_t kHuge = int64_t{1} << 62;
  EXPECT_THAT(make_reader(make_native_files({{"features.npy", make_npy_header("<f4", {kHuge, kHuge})}})),
              fails_with("features.npy is truncated"));
  EXPECT_THAT(make_reader(make_native_files({{"features.npy", make_npy_header("<f4", {2'000'000'000, 0})}})),
              fails_with("features.npy", "limit"));
  EXPECT_THAT(make_reader({{"edges.npy", make_int64_npy({2, 1}, {0, 1'000'000'000})}}),
              fails_with("edges.npy", "1000000000"));
  const std::string banner = "%%MatrixMarket matrix coordinate pattern general\n";
  EXPECT_THAT(make_reader({{"g.mtx", banner + "3 3 9000000000\n1 2\n"}}),
              fails_with("g.mtx, line 2", "9000000000"));
  EXPECT_THAT(make_reader({{"g.mtx", banner + "2000000000 2000000000 1\n1 2\n"}}),
              fails_with("g.mtx", "limit"));
  EXPECT_THAT(make_reader({{"g.graph", "2000000000 1\n2\n1\n"}}),
              fails_with("g.graph, line 1", "2000000000"));
  EXPECT_THAT(make_reader({{"edges.csv", "1,2\n"}, {"f.json", R"({"1": [4000000000]})"}}),
              fails_with("f.json", "limit"));
  EXPECT_THAT(make_reader({{"edges.csv", "1,2\n3,\"" + std::string(20 << 20, 'x')}}),
              fails_with("edges.csv, row 2", "limit"));
}

TEST(DefaultSplit, IsStratifiedAndSeeded) {
  std::vector<int64_t> labels(1100, -1);
  for (int i = 0; i < 1000; ++i) labels[i] = i % 10 == 0 ? 1 : 0;
  const Files files = {{"edges.npy", make_int64_npy({2, 0}, {})}, {"labels.npy", make_int64_npy(labels)}};
  const Dataset dataset = read_files(files);
  std::map<std::pair<int64_t, Split>, int> counts;
  for (size_t i = 0; i < labels.size(); ++i) ++counts[{labels[i], dataset.splits[i]}];
  EXPECT_EQ(counts, (decltype(counts){{{-1, none}, 100},
                                      {{0, train}, 540},
                                      {{0, valid}, 180},
                                      {{0, test}, 180},
                                      {{1, train}, 60},
                                      {{1, valid}, 20},
                                      {{1, test}, 20}}));
  EXPECT_THAT(dataset, has_note("60/20/20"));
  EXPECT_EQ(read_files(files).splits, dataset.splits);
  EXPECT_NE(read_files(files, {.split_seed = 1}).splits, dataset.splits);
}

TEST(Native, SplitIndexSelectsMaskRowOrColumn) {
  const std::string rows = make_npy<uint8_t>("|b1", {2, 4}, {1, 0, 0, 0, 0, 1, 0, 1});
  const std::string columns = make_npy<uint8_t>("|b1", {4, 2}, {1, 0, 0, 1, 0, 0, 0, 1});
  for (const std::string& masks : {rows, columns}) {
    const Files files = make_native_files({{"train_masks.npy", masks}});
    EXPECT_THAT(read_files(files, {.split = 1}).splits, ElementsAre(none, train, none, train));
    EXPECT_THAT(make_reader(files, {.split = 2}), fails_with("split=2", "2 splits"));
  }
}

TEST(Native, EdgeSplitAssignsExistingAndAppendsNewEdges) {
  const Dataset dataset = read_files(make_native_files({{"valid_edges.npy", make_int64_npy({1, 2}, {2, 1})},
                                                        {"test_edges.npy", make_int64_npy({1, 2}, {0, 3})}}));
  EXPECT_EQ(read_edge_pairs(dataset), (EdgePairs{{0, 1}, {1, 2}, {2, 3}, {0, 3}}));
  EXPECT_THAT(dataset.edge_splits, ElementsAre(train, valid, train, test));
  const Dataset splits_only = read_files({{"train_edges.npy", make_int64_npy({1, 2}, {0, 1})},
                                          {"test_edges.npy", make_int64_npy({1, 2}, {1, 2})}});
  EXPECT_EQ(splits_only.node_count, 3);
  EXPECT_THAT(splits_only.edge_splits, ElementsAre(train, test));
}

TEST(Native, InfersLabelKindFromValues) {
  const auto read_labels = [](const std::string& array, std::optional<LabelKind> kind = {}) {
    return read_files({{"edges.npy", make_int64_npy({2, 0}, {})}, {"labels.npy", array}},
                      {.label_kind = kind})
        .labels;
  };
  EXPECT_THAT(read_labels(make_npy<float>("<f4", {3}, {1, NAN, 0})).classes, ElementsAre(1, -1, 0));
  EXPECT_THAT(read_labels(make_npy<float>("<f4", {2}, {1.5, -2})).values, ElementsAre(1.5, -2));
  EXPECT_THAT(read_labels(make_int64_npy({100, 7, 100})).names, ElementsAre("7", "100"));
  EXPECT_EQ(read_labels(make_int64_npy({2, 2}, {1, 1, 0, 1})).kind, LabelKind::multilabel);
  EXPECT_THAT(read_labels(make_int64_npy({2, 2}, {0, 1, 1, 0})).classes, ElementsAre(1, 0));
  EXPECT_THAT(read_labels(make_int64_npy({1, 0}), LabelKind::numbers).values, ElementsAre(1, 0));
  EXPECT_THAT(read_labels(make_int64_npy({1, 0}), LabelKind::multilabel).values, ElementsAre(0, 1, 1, 0));
  std::vector<int64_t> squares(100);
  for (size_t i = 0; i < squares.size(); ++i) squares[i] = i * i;
  EXPECT_EQ(read_labels(make_int64_npy(squares)).kind, LabelKind::numbers);
  EXPECT_EQ(read_labels(make_int64_npy(squares), LabelKind::classes).names.size(), 100);
}

TEST(Native, ReadsNegativeAndOneBasedClasses) {
  const auto read_labels = [](const std::vector<int64_t>& values, const InputOptions& options = {}) {
    return read_files({{"edges.npy", make_int64_npy({2, 0}, {})}, {"labels.npy", make_int64_npy(values)}},
                      options);
  };
  EXPECT_THAT(read_labels({2, 1, 2}).labels.names, ElementsAre("1", "2"));
  EXPECT_THAT(read_labels({3, 1, 2}).labels.classes, ElementsAre(2, 0, 1));
  EXPECT_THAT(read_labels({0, 1, 3}).labels.classes, ElementsAre(0, 1, 3));
  EXPECT_THAT(read_labels({-2, -1, 0, 2}).labels.names, ElementsAre("-2", "-1", "0", "2"));
  EXPECT_THAT(read_labels({-2, 2, 0}).labels.classes, ElementsAre(0, 2, 1));
  EXPECT_THAT(read_labels({-1, 1}).labels.classes, ElementsAre(0, 1));
  EXPECT_THAT(read_labels({-100, 1, 0}).labels.classes, ElementsAre(-1, 1, 0));
  EXPECT_THAT(read_labels({-1, 0, 1}), has_note("no_label=none"));
  EXPECT_THAT(read_labels({-1, 0, 1}, {.no_label = {"none"}}).labels.classes, ElementsAre(0, 1, 2));
  EXPECT_THAT(read_labels({3, 2, 1}, {.no_label = {"3"}}).labels.classes, ElementsAre(-1, 1, 0));
  EXPECT_THAT(read_labels({-1, 4}, {.label_kind = LabelKind::numbers}).labels.values, ElementsAre(-1, 4));
  EXPECT_THAT([&] { read_labels({3, 3, -1}); },
              fails_with("labels.npy", "only one class", "label_column=none"));
}

TEST(Native, ReadsNegativeEdgesOnlyWithTheirSplit) {
  Files files = make_native_files({{"test_negative_edges.npy", make_int64_npy({3, 2}, {0, 2, 3, 1, 0, 3})}});
  EXPECT_THAT(make_reader(files), fails_with("test_negative_edges.npy", "test_edges.npy"));
  files["test_edges.npy"] = make_int64_npy({1, 2}, {0, 1});
  const Dataset dataset = read_files(files);
  EXPECT_THAT(dataset.test_negative_edges.sources, ElementsAre(0, 3, 0));
  EXPECT_THAT(dataset.test_negative_edges.destinations, ElementsAre(2, 1, 3));
  EXPECT_THAT(dataset.valid_negative_edges.sources, ElementsAre());
}

TEST(Native, ListsEveryUnreadFile) {
  EXPECT_THAT(read_files(make_native_files({{"README", "x"},
                                            {"extra.npy", make_int64_npy({1})},
                                            {"run/a", ""},
                                            {"run/test.csv", "1"},
                                            {"test_scores.npy", make_npy<float>("<f4", {1}, {0.5})},
                                            {"train.py", "1"}})),
              has_note("ignored: README, extra.npy, run/, test_scores.npy, train.py"));
}

TEST(Native, NeverReplacesAGivenSplitByARandomOne) {
  EXPECT_THAT(read_files(make_native_files({{"train_nodes.npy", make_int64_npy({0, 1})},
                                            {"test_nodes.npy", make_int64_npy({3})}}))
                  .splits,
              ElementsAre(train, train, none, test));
  for (const auto& [name, bytes] : Files{{"training_set_20.npy", make_int64_npy({0, 1})},
                                         {"test.csv", "id\n3\n"},
                                         {"splits/0.npz", "PK"},
                                         {"split.json", "{}"}}) {
    const Files files = make_native_files({{name, bytes}});
    EXPECT_THAT(make_reader(files), fails_with(name, "split_column=none"));
    EXPECT_THAT(read_files(files, {.split_column = "none"}), has_note("ignored: " + name));
  }
  EXPECT_THAT(make_reader(make_native_files({{"edges_test.txt", "0 1\n"}}), {.label_kind = LabelKind::none}),
              fails_with("edges_test.txt", "test_edges.npy"));
}

TEST(Json, ListsOfOneLengthWithRepeatsAreValues) {
  const auto read_features = [](const std::string& json) {
    return read_dense_features(read_files({{"edges.csv", "1,2\n"}, {"f.json", json}}));
  };
  EXPECT_THAT(read_features(R"({"2": [0, 1, 1], "1": [1, 0, 0]})"), ElementsAre(1, 0, 0, 0, 1, 1));
  EXPECT_THAT(read_features(R"({"1": [1, 0], "2": [0, 1]})"), ElementsAre(1, 0, 0, 1));
  EXPECT_THAT(read_features(R"({"1": [0.5, 3], "2": [-1, 1]})"), ElementsAre(0.5, 3, -1, 1));
  EXPECT_THAT(read_features(R"({"1": [0, 2], "2": [1, 2]})"), ElementsAre(1, 0, 1, 0, 1, 1));
  EXPECT_THAT([&] { read_features(R"({"1": [0.5, 3], "2": [1]})"); }, fails_with("0.5", "\"1\""));
  EXPECT_THAT([&] { read_features(R"({"1": 3, "2": 1})"); }, fails_with("single number"));
}

Files make_ogb_files(Files files) {
  files.merge(Files{{"raw/edge.csv", "0,1\n1,2\n0,1\n"}, {"raw/num-node-list.csv", "4\n"}});
  return files;
}

TEST(Ogb, ReadsEdgeWeightsAndListsOtherArrays) {
  const Files files =
      make_ogb_files({{"raw/edge_weight.csv", "1\n2\n3\n"}, {"raw/edge_year.csv", "1970\n1971\n1972\n"}});
  const Dataset dataset = read_files(files);
  EXPECT_THAT(read_edge_weights(dataset), ElementsAre(1, 2, 3));
  EXPECT_THAT(dataset, has_note("ignored: raw/edge_year.csv"));
  EXPECT_THAT(read_edge_weights(read_files(files, {.weight_column = "edge_year"})),
              ElementsAre(1970, 1971, 1972));
  EXPECT_FALSE(read_files(files, {.weight_column = "none"}).edges.weighted);
  EXPECT_THAT(make_reader(files, {.weight_column = "edge_size"}), fails_with("weight_column"));
  EXPECT_THAT(read_files(files, {.time_column = "edge_year"}).edge_times,
              ElementsAre(0, 365 * kDay, 730 * kDay));
}

TEST(Ogb, ReadsEdgeTypesAndFeatures) {
  const Dataset dataset = read_files(
      make_ogb_files({{"raw/edge_reltype.csv", "7\n2\n2\n"}, {"raw/edge-feat.csv", "1,2\n3,4\n5,6\n"}}));
  EXPECT_THAT(dataset.edge_types,
              ElementsAre(testing::Field(&EdgeType::name, "2"), testing::Field(&EdgeType::name, "7")));
  EXPECT_THAT(dataset.edge_type_indices, ElementsAre(1, 0, 0));
  EXPECT_THAT(read_feature_rows(dataset.edge_features, 3), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(make_reader(make_ogb_files({{"raw/edge-feat.csv", "1\n"}})),
              fails_with("edge-feat.csv", "3 edges"));
}

TEST(Ogb, ReadsEdgeSplitArraysBesideTheRawDirectory) {
  const Dataset dataset =
      read_files(make_ogb_files({{"train_edges.npy", make_int64_npy({1, 2}, {0, 1})},
                                 {"valid_edges.npy", make_int64_npy({1, 2}, {2, 3})},
                                 {"valid_negative_edges.npy", make_int64_npy({1, 2}, {3, 0})}}));
  EXPECT_THAT(dataset.edge_splits, ElementsAre(train, none, train, valid));
  EXPECT_THAT(dataset.valid_negative_edges.sources, ElementsAre(3));
}

TEST(Ogb, ReadsTheTypedLayout) {
  const std::string writes = "raw/relations/author___writes___paper/";
  const std::string cites = "raw/relations/paper___cites___paper/";
  Files files = {{"raw/num-node-dict.csv", "author,paper\n2,3\n"},
                 {"raw/triplet-type-list.csv", "author,writes,paper\npaper,cites,paper\n"},
                 {"raw/nodetype-has-label.csv", "author,paper\nFalse,True\n"},
                 {writes + "edge.csv", "0,2\n1,0\n"},
                 {writes + "edge_reltype.csv", "0\n0\n"},
                 {writes + "num-edge-list.csv", "2\n"},
                 {cites + "edge.csv", "1,2\n"},
                 {cites + "edge-feat.csv", "8\n"},
                 {"raw/node-feat/paper/node-feat.csv", "1\n2\n3\n"},
                 {"raw/node-feat/paper/node_year.csv", "1970\n1971\n1972\n"},
                 {"raw/node-label/paper/node-label.csv", "1\n0\n1\n"},
                 {"split/time/nodetype-has-split.csv", "author,paper\nFalse,True\n"},
                 {"split/time/paper/train.csv", "0\n"},
                 {"split/time/paper/valid.csv", "2\n"},
                 {"split/time/paper/test.csv", "1\n"}};
  const Dataset dataset = read_files(files);
  EXPECT_EQ(read_edge_pairs(dataset), (EdgePairs{{0, 4}, {1, 2}, {3, 4}}));
  EXPECT_THAT(dataset.edge_types, ElementsAre(testing::FieldsAre("writes", 0, 1, false),
                                              testing::FieldsAre("cites", 1, 1, true)));
  EXPECT_THAT(dataset.edge_type_indices, ElementsAre(0, 0, 1));
  EXPECT_THAT(read_feature_rows(dataset.edge_features, 3), ElementsAre(0, 0, 8));
  EXPECT_EQ(dataset.get_features(0).dimension, 0);
  EXPECT_THAT(read_feature_rows(dataset.get_features(1), 3), ElementsAre(1, 2, 3));
  EXPECT_THAT(dataset.labels.classes, ElementsAre(-1, -1, 1, 0, 1));
  EXPECT_THAT(dataset.splits, ElementsAre(none, none, train, test, valid));
  EXPECT_THAT(dataset.notes, testing::Contains("ignored: raw/node-feat/paper/node_year.csv"));
  EXPECT_THAT(read_files(files, {.time_column = "node_year"}).node_times,
              ElementsAre(kNoTime, kNoTime, 0, 365 * kDay, 730 * kDay));
  files["raw/node-label/author/node-label.csv"] = "0\n1\n";
  EXPECT_THAT(make_reader(files), fails_with("several node types", "label_column=paper"));
  files[writes + "edge.csv"] = "0,2\n2,0\n";
  EXPECT_THAT(make_reader(files, {.label_column = "paper"}), fails_with("edge 1", "node id 2", "\"author\""));
}

TEST(Ogb, ReadsNanAsUnlabeledAndAnySplitDirectory) {
  const Dataset dataset = read_files({{"raw/edge.csv", "0,1\n2,3\n"},
                                      {"raw/num-node-list.csv", "5\n"},
                                      {"raw/node-feat.csv", "1\n2\n3\n4\n5\n"},
                                      {"raw/node-label.csv", "1.0\nnan\n\n0.0\n1.0\n"},
                                      {"split/by sales/train.csv", "0\n"},
                                      {"split/by sales/valid.csv", "3\n"},
                                      {"split/by sales/test.csv", "4\n"}});
  EXPECT_EQ(read_edge_pairs(dataset), (EdgePairs{{0, 1}, {2, 3}}));
  EXPECT_THAT(read_dense_features(dataset), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(dataset.labels.classes, ElementsAre(1, -1, -1, 0, 1));
  EXPECT_THAT(dataset.splits, ElementsAre(train, none, none, valid, test));
}

TEST(DglCsv, ParsesQuotedVectorsAndBooleanMasks) {
  const Dataset dataset = read_files(
      {{"meta.yaml",
        "dataset_name: g\nedge_data:\n- file_name: ./e.csv\n  src_id_field: p\nnode_data:\n- file_name: "
        "n.csv\n"},
       {"e.csv", "dst_id,p,label\n1,0,1\n"},
       {"n.csv",
        "node_id,label,train_mask,val_mask,feat\n1,0,True,False,\"1,0\"\n0,1,False,True,\"0,2\"\n"}});
  EXPECT_EQ(format_edges(dataset), "0>1");
  EXPECT_THAT(read_dense_features(dataset), ElementsAre(1, 0, 0, 2));
  EXPECT_THAT(dataset.splits, ElementsAre(train, valid));
  EXPECT_THAT(make_reader({{"meta.yaml", "edge_data: [1"}}), fails_with("meta.yaml"));
}

TEST(Linqs, FirstColumnIsDestination) {
  const Dataset dataset =
      read_files({{"g.cites", "35\tx9\n"}, {"g.content", "x9\t0\t1\tRule\n35\t1\t1\tCase\n"}});
  EXPECT_EQ(format_edges(dataset), "x9>35");
  EXPECT_THAT(read_dense_features(dataset), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(dataset.labels.names, ElementsAre("Case", "Rule"));
}

TEST(Metis, ReadsOneBasedIdsAndIsolatedNodes) {
  const Dataset dataset = read_files({{"g.graph", "% note\n4 1\n3\n\n1\n\n"}});
  EXPECT_EQ(dataset.node_count, 4);
  EXPECT_EQ(format_edges(dataset), "1>3 3>1");
  EXPECT_THAT(read_edge_weights(read_files({{"g.graph", "2 1 011 2\r\n5 5 2 7\r\n6 6 1 7\r\n"}})),
              ElementsAre(7, 7));
  EXPECT_THAT(make_reader({{"g.graph", "2 1\n0\n1\n"}}), fails_with("g.graph, line 2", "\"0\""));
  EXPECT_THAT(make_reader({{"g.graph", "2 2\n2\n1\n"}}), fails_with("declares 2 edges"));
}

TEST(Metis, RejectsAnAsymmetricGraph) {
  EXPECT_THAT(make_reader({{"g.graph", "3 2\n2 3\n1\n2\n"}}),
              fails_with("not symmetric", "node 1 lists the neighbor 3"));
  EXPECT_THAT(make_reader({{"g.graph", "2 1 1\n2 7\n1 8\n"}}), fails_with("not symmetric", "same weight"));
}

TEST(MatrixMarket, ReadsUnsignedIntegersAndNamesAMissingSizeLine) {
  const std::string banner = "%%MatrixMarket matrix coordinate ";
  EXPECT_THAT(read_edge_weights(read_files({{"g.mtx", banner + "unsigned-integer general\n2 2 1\n1 2 5\n"}})),
              ElementsAre(5));
  EXPECT_THAT(make_reader({{"g.mtx", banner + "pattern symmetric\n%4 4 1\n2 1\n"}}),
              fails_with("line 3", "size line"));
  EXPECT_THAT(make_reader({{"g.mtx", banner + "real symmetric\n%4 4 1\n2 1 3\n"}}), fails_with("size line"));
  EXPECT_THAT(make_reader({{"g.mtx", "2 1\n"}}), fails_with("edge list"));
}

TEST(MatrixMarket, SymmetricEntryYieldsBothDirections) {
  const std::string matrix =
      "%%MatrixMarket matrix coordinate real symmetric\n% note\n4 4 2\n2 1 0.5\n3 3 2\n";
  const Dataset dataset = read_files({{"g.mtx", matrix}}, {.directed = true});
  EXPECT_EQ(dataset.node_count, 4);
  EXPECT_EQ(format_edges(dataset), "2>1 1>2 3>3");
  EXPECT_THAT(read_edge_weights(dataset), ElementsAre(0.5, 0.5, 2));
  EXPECT_THAT(make_reader({{"g.mtx", matrix + "1 1 1\n"}}), fails_with("line 6", "exceeds the 2 entries"));
}

TEST(MatrixMarket, LargeFilePreservesOrderAndLineNumbersForAllLineEndings) {
  constexpr int kNodeCount = 300'000;
  for (const char* newline : {"\n", "\r\n", "\r"}) {
    std::string matrix = fmt::format("%%MatrixMarket matrix coordinate pattern general{0}{1} {1} {1}{0}{0}",
                                     newline, kNodeCount);
    for (int node = 1; node < kNodeCount; ++node) matrix += fmt::format("{} {}{}", node, node + 1, newline);
    const auto edges = read_edge_pairs(read_files({{"g.mtx", matrix + "1 1"}}));
    EXPECT_EQ(edges.size(), kNodeCount);
    EXPECT_TRUE(std::is_sorted(edges.begin(), edges.end() - 1));
    EXPECT_THAT(make_reader({{"g.mtx", matrix + "1 x"}}), fails_with("line 300003", "the column"));
    EXPECT_THAT(make_reader({{"g.mtx", matrix + "1 1" + newline + "2 2"}}),
                fails_with("line 300004", "exceeds the"));
    EXPECT_THAT(make_reader({{"g.mtx", matrix}}), fails_with("299999 of its 300000"));
  }
}

// The formats number their nodes and classes differently, so a node is identified by its features and the
// size of its class.
TEST(PublicDatasets, CoraIsIdenticalInAllThreeFormats) {
  const char* data = std::getenv("SHARDSAGE_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "SHARDSAGE_TEST_DATA does not name a directory of real graphs";
  const auto read_canonical_edges = [&](const char* name) {
    const Dataset cora = read_dataset({.data = Path(data) / name});
    const SparseMatrix& features = cora.features.sparse;
    std::vector<std::string> nodes(cora.node_count);
    for (InputIndex node = 0; node < cora.node_count; ++node) {
      nodes[node] = std::to_string(std::ranges::count(cora.labels.classes, cora.labels.classes[node]));
      for (int64_t i = features.indptr[node]; i < features.indptr[node + 1]; ++i) {
        nodes[node] += fmt::format(" {}:{}", features.indices[i], features.values[i]);
      }
    }
    std::set<std::pair<InputIndex, InputIndex>> pairs;
    for (const auto& [a, b] : read_edge_pairs(cora)) pairs.emplace(std::minmax(a, b));
    std::multiset<std::pair<std::string, std::string>> edges;
    for (const auto& [a, b] : pairs) edges.emplace(std::minmax(nodes[a], nodes[b]));
    return edges;
  };
  const auto expected = read_canonical_edges("cora");
  EXPECT_EQ(expected.size(), 5278);
  EXPECT_TRUE(read_canonical_edges("cora-linqs") == expected);
  EXPECT_TRUE(read_canonical_edges("cora-npz") == expected);
}

TEST(InputOptions, RoundTripThroughJson) {
  const nlohmann::json json =
      InputOptions{.data = "a", .split_seed = 5, .label_column = "y", .feature_columns = {"p", "q"}};
  EXPECT_EQ(json.at("label-column"), "y");
  EXPECT_EQ(nlohmann::json(json.get<InputOptions>()), json);
  EXPECT_THAT([] { nlohmann::json({{"split", "x"}}).get<InputOptions>(); }, fails_with("split", "\"x\""));
}

}  // namespace
}  // namespace shardsage::test
