#include <shardsage/graph/block.h>
#include <shardsage/graph/buffer.h>
#include <shardsage/graph/rows.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>

#include "support/tensors.h"

namespace shardsage {
namespace {

using test::fails_with;
using test::make_ids;
using test::to_vector;
using testing::ElementsAre;

Graph make_small_graph() {
  return Graph::homogeneous(make_ids({2, 0, 1, 1, 2}), make_ids({0, 1, 1, 2, 0}), 4);
}

TEST(Graph, PreservesEdgeOrder) {
  const Graph graph = make_small_graph();
  EXPECT_THAT(to_vector(graph.edges().first), ElementsAre(2, 0, 1, 1, 2));
  EXPECT_THAT(to_vector(graph.edges().second), ElementsAre(0, 1, 1, 2, 0));
  EXPECT_THAT(to_vector(graph.in_degrees()), ElementsAre(2, 2, 1, 0));
  EXPECT_THAT(to_vector(graph.out_degrees()), ElementsAre(1, 2, 2, 0));
}

TEST(Graph, LooksUpEdges) {
  const Graph graph = make_small_graph();
  EXPECT_EQ(graph.edge_ids(2, 0), 0);
  EXPECT_THAT(to_vector(graph.edge_ids(make_ids({1, 0}), make_ids({2, 1}))), ElementsAre(3, 1));
  EXPECT_THAT(to_vector(graph.edge_ids(make_ids({1, 0}), 1)), ElementsAre(2, 1));
  EXPECT_THAT(to_vector(graph.edge_ids(1, make_ids({2, 1}))), ElementsAre(3, 2));
  EXPECT_THAT([&] { graph.edge_ids(3, 1); }, fails_with("no edge from 3 to 1"));
  EXPECT_THAT([&] { graph.edge_ids(make_ids({1, 0}), make_ids({1, 1, 1})); },
              fails_with("2 sources", "3 destinations"));
}

TEST(Graph, RejectsInvalidEdges) {
  EXPECT_THAT([] { Graph::homogeneous(make_ids({0, 7}), make_ids({1, 1}), 3); }, fails_with("source 7", "3"));
  EXPECT_THAT([] { Graph::homogeneous(make_ids({0}), make_ids({-1}), 3); }, fails_with("destination -1"));
  EXPECT_THAT([] { Graph::homogeneous(make_ids({0}), make_ids({1, 2}), 3); }, fails_with("1 sources but 2"));
  EXPECT_THAT([] { Graph::block(make_ids({0}), make_ids({1}), 2, 3); }, fails_with("3 and 2"));
}

TEST(Graph, RemovesAndAddsSelfLoopsWithTheirData) {
  Graph graph = make_small_graph();
  graph.edata().set("w", make_ids({10, 11, 12, 13, 14}));
  graph.ndata().set("h", make_ids({5, 6, 7, 8}));
  const Graph with_self_loops = graph.remove_self_loops().add_self_loops();
  EXPECT_THAT(to_vector(with_self_loops.edges().first), ElementsAre(2, 0, 1, 2, 0, 1, 2, 3));
  EXPECT_THAT(to_vector(with_self_loops.edata()["w"]), ElementsAre(10, 11, 13, 14, 1, 1, 1, 1));
  EXPECT_THAT(to_vector(with_self_loops.ndata()["h"]), ElementsAre(5, 6, 7, 8));
}

TEST(Fields, SetGetPopAndWrite) {
  Graph graph = make_small_graph();
  graph.ndata().set("h", make_ids({1, 2, 3, 4}));
  graph.dstdata().write("h", make_ids({3, 0}), make_ids({9, 8}));
  EXPECT_THAT(to_vector(graph.srcdata().pop("h")), ElementsAre(8, 2, 3, 9));
  EXPECT_THAT([&] { graph.ndata()["h"]; }, fails_with("no field 'h'"));
  EXPECT_THAT([&] { graph.edata().set("w", make_ids({1, 2})); }, fails_with("2 rows", "5 edges"));
}

TEST(Fields, LocalScopeRestoresFieldsButNotInPlaceWrites) {
  Graph graph = make_small_graph();
  for (const char* name : {"replaced", "removed", "written"}) graph.ndata().set(name, make_ids({1, 2, 3, 4}));
  const auto modify_and_throw = [&] {
    const auto scope = graph.local_scope();
    graph.ndata().set("replaced", make_ids({0, 0, 0, 0}));
    graph.ndata().pop("removed");
    graph.ndata().write("written", make_ids({0}), make_ids({9}));
    graph.edata().set("new", make_ids({0, 0, 0, 0, 0}));
    fail("an exception");
  };
  EXPECT_THROW(modify_and_throw(), Error);
  EXPECT_THAT(to_vector(graph.ndata()["replaced"]), ElementsAre(1, 2, 3, 4));
  EXPECT_TRUE(graph.ndata().contains("removed"));
  EXPECT_THAT(to_vector(graph.ndata()["written"]), ElementsAre(9, 2, 3, 4));
  EXPECT_FALSE(graph.edata().contains("new"));
}

TEST(Block, ListsDestinationsFirstAndKeepsOriginalIds) {
  Graph graph = make_small_graph();
  graph.edata().set("w", make_ids({10, 11, 12, 13, 14}));
  const Graph block = to_block(graph, make_ids({1, 0}));
  EXPECT_TRUE(block.is_block());
  EXPECT_THAT(to_vector(block.src_ids()), ElementsAre(1, 0, 2));
  EXPECT_THAT(to_vector(block.dst_ids()), ElementsAre(1, 0));
  EXPECT_THAT(to_vector(block.edges().first), ElementsAre(1, 0, 2, 2));
  EXPECT_THAT(to_vector(block.edata()["w"]), ElementsAre(11, 12, 10, 14));
}

TEST(Block, ExpandsAsPairInAllForms) {
  const Graph block = Graph::block(make_ids({2}), make_ids({0}), 3, 2);
  const at::Tensor x = make_ids({7, 8, 9});
  EXPECT_EQ(expand_as_pair(x, block).second.data_ptr(), x.data_ptr());
  EXPECT_THAT(to_vector(expand_as_pair(x, block).second), ElementsAre(7, 8));
  EXPECT_TRUE(expand_as_pair(x, make_small_graph()).second.is_same(x));
  EXPECT_TRUE(expand_as_pair(std::pair{x, x}, block).second.is_same(x));
  EXPECT_THAT(expand_as_pair(5), testing::Pair(5, 5));
  const auto [src, dst] = expand_as_pair(TensorsByType{{"user", x}, {"item", x}}, {{"user", 1}, {"item", 0}});
  EXPECT_THAT(to_vector(dst.at("user")), ElementsAre(7));
  EXPECT_EQ(dst.at("item").numel(), 0);
  EXPECT_EQ(src.at("item").numel(), 3);
}

TEST(Indexing, CooToCsrIsAStableSort) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    at::manual_seed(seed);
    const int64_t row_count = *rc::gen::inRange(1, 3000);
    const at::Tensor row =
        at::randint(row_count, {*rc::gen::inRange(0, 30000) + 70000 * (seed % 8 == 0)}, at::kInt);
    const Csr csr = coo_to_csr(row, row.mul(2), row_count);
    RC_ASSERT(to_vector(csr.edge_ids) == to_vector(row.argsort(true, 0, false)));
    RC_ASSERT(to_vector(csr.indptr.diff()) == to_vector(row.bincount({}, row_count)));
    RC_ASSERT(compute_edge_rows(csr).equal(row) && compute_edge_columns(csr).equal(row.mul(2)));
  }));
}

TEST(Indexing, UniqueIdsAreInOrderOfFirstOccurrence) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    at::manual_seed(seed);
    const at::Tensor input_ids =
        at::randint(*rc::gen::inRange(1, 20000), {*rc::gen::inRange(0, 30000)}, at::kInt);
    std::vector<int64_t> expected;
    std::vector<bool> seen(20000);
    for (const int64_t id : to_vector(input_ids)) {
      if (!seen[id]) expected.push_back(id);
      seen[id] = true;
    }
    const UniqueIds actual = unique_with_inverse(input_ids);
    RC_ASSERT(to_vector(actual.ids) == expected);
    RC_ASSERT(gather_rows(actual.ids, actual.inverse).equal(input_ids));
  }));
}

TEST(PooledAllocator, ReusesMemoryOfSimilarSize) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "under AddressSanitizer, buffers come from malloc";
#endif
  // A new mapping may have the same address, but it is zeroed.
  allocate_pooled({3'000'000}).fill_(7);
  EXPECT_EQ(allocate_pooled({3'100'000})[0].item<float>(), 7);
}

// These operators use oneDNN, which allocates through the allocator's raw interface.
TEST(PooledAllocator, SupportsOneDnnOperators) {
  const auto compute_gradient = [](int64_t length) {
    at::manual_seed(0);
    const at::Tensor x = at::randn({4, 16, length}).requires_grad_();
    const at::Tensor convolved = at::conv1d(at::gelu(x), at::randn({16, 16, 3})).permute({2, 0, 1});
    const std::vector state(2, at::zeros({1, 4, 16}));
    const std::vector weights{at::randn({64, 16}), at::randn({64, 16}), at::randn({64}), at::randn({64})};
    std::get<0>(at::lstm(convolved, state, weights, true, 1, 0, true, false, false)).sum().backward();
    return x.grad();
  };
  const std::array expected{compute_gradient(5), compute_gradient(600)};
  reuse_all_buffers();
  EXPECT_TRUE(test::is_close(compute_gradient(5), expected[0]));
  EXPECT_TRUE(test::is_close(compute_gradient(600), expected[1]));
}

TEST(Rows, ViewAndSparseMatrixConvertToDense) {
  const at::Tensor table = at::arange(10, at::kFloat).view({5, 2});
  const Rows view = Rows::view(table.slice(0, 0, 3).to(at::kHalf), table.slice(0, 3).to(at::kHalf),
                               make_ids({4, 0, 4}).to(at::kInt));
  EXPECT_THAT(to_vector(view.tensor()), ElementsAre(8, 9, 0, 1, 8, 9));
  const Rows sparse = table.to_sparse();
  EXPECT_TRUE(sparse.is_sparse());
  EXPECT_THAT(to_vector(sparse.slice_first(2).tensor()), ElementsAre(0, 1, 2, 3));
}

}  // namespace
}  // namespace shardsage
