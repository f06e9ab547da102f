#include <linux/filter.h>
#include <linux/seccomp.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/staged_directory.h>
#include <shardsage/partition/partition.h>
#include <shardsage/store/store_dataset.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include "support/expect.h"
#include "support/graphs.h"
#include "support/scratch.h"

namespace shardsage {
namespace {

using test::fails_with;
using test::GraphSpec;

class StoreWriting : public testing::Test {
 protected:
  Manifest write_store(const GraphSpec& spec, const PartitionOptions& options = {}) const {
    return partition(test::to_dataset(spec), store_path_, options).manifest;
  }

  Manifest overwrite_store(const GraphSpec& spec, PartitionOptions options = {}) const {
    options.overwrite = true;
    return write_store(spec, options);
  }

  // Raises SIGKILL while writing the features, which are the last array.
  void write_until_killed(bool overwrite) const {
    set_thread_count(1);  // A forked child inherits only the calling thread.
    Dataset dataset = test::to_dataset(test::make_random_graph({.seed = 9}));
    dataset.features.read_dense = [](int64_t, std::span<float>) { std::ignore = raise(SIGKILL); };
    partition(dataset, store_path_, {.overwrite = overwrite});
  }

  std::vector<std::string> list_parent_directory() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(store_path_.parent_path())) {
      names.push_back(entry.path().filename());
    }
    return names;
  }

  test::ScratchDirectory scratch_;
  Path store_path_ = scratch_ / "run" / "store";
  GraphSpec graph_ = test::make_random_graph();
};

TEST_F(StoreWriting, FingerprintDependsOnDataButNotOnPartCount) {
  const std::string fingerprint = write_store(graph_).fingerprint;
  EXPECT_EQ(overwrite_store(graph_, {.parts = 3}).fingerprint, fingerprint);
  std::vector<GraphSpec> changed(5, graph_);
  changed[0].edges.emplace_back(198, 199);
  changed[1].weights.assign(graph_.edges.size(), 2);
  std::swap_ranges(changed[2].features.begin(), changed[2].features.begin() + 8,
                   changed[2].features.end() - 8);
  changed[3].classes[0] = (graph_.classes[0] + 1) % 4;
  *std::ranges::find(changed[4].splits, Split::train) = Split::test;
  for (const GraphSpec& spec : changed) EXPECT_NE(overwrite_store(spec).fingerprint, fingerprint);
}

TEST_F(StoreWriting, FeatureFormatDependsOnDensityAndDimension) {
  for (const auto& [dimension, mostly_zeros, format] : {std::tuple(64, true, FeatureFormat::sparse),
                                                        {64, false, FeatureFormat::float32},
                                                        {8, true, FeatureFormat::float32}}) {
    GraphSpec spec = test::make_random_graph({.feature_dimension = dimension, .sparse = mostly_zeros});
    const Manifest first = overwrite_store(spec);
    spec.sparse = !spec.sparse;
    EXPECT_EQ(first.feature_format, format);
    EXPECT_EQ(overwrite_store(spec).fingerprint, first.fingerprint);
  }
}

TEST_F(StoreWriting, Float16RejectsOutOfRangeValues) {
  GraphSpec spec{
      .node_count = 2, .feature_dimension = 2, .features = {1, 65519, 0, -65520}, .names = {"near", "far"}};
  EXPECT_THAT([&] { write_store(spec, {.float16_features = true}); },
              fails_with("feature 1 of node far", "-65520"));
  EXPECT_THAT(list_parent_directory(), testing::IsEmpty());
}

TEST_F(StoreWriting, RepartitioningPreservesFingerprint) {
  EXPECT_TRUE(rc::check([&](uint64_t seed, bool directed, bool weighted, bool sparse, bool use_float16) {
    const GraphSpec spec = test::make_random_graph({.node_count = 30,
                                                    .edge_count = 90,
                                                    .feature_dimension = 40,
                                                    .directed = directed,
                                                    .weighted = weighted,
                                                    .sparse = sparse,
                                                    .seed = seed});
    const test::ScratchDirectory directory;
    const auto first =
        partition(test::to_dataset(spec), directory / "a", {.parts = 3, .float16_features = use_float16});
    const auto second =
        partition(read_store(Store(directory / "a")), directory / "b", {.float16_features = use_float16});
    RC_ASSERT(first.manifest.fingerprint == second.manifest.fingerprint);
  }));
}

TEST_F(StoreWriting, PreservesNodeNamesAndLabelRows) {
  Dataset dataset =
      test::to_dataset({.node_count = 4, .edges = {{0, 3}, {1, 2}}, .names = {"007", "7", "", "é"}});
  dataset.labels = {.kind = LabelKind::numbers, .names = {"a", "b"}, .values = {1, 2, 3, 4, 5, 6, 7, 8}};
  partition(dataset, store_path_, {.parts = 2});
  const Dataset restored = read_store(Store(store_path_));
  EXPECT_EQ(restored.labels.values, dataset.labels.values);
  EXPECT_EQ(restored.names.bytes, dataset.names.bytes);
  EXPECT_EQ(restored.names.indptr, dataset.names.indptr);
}

TEST_F(StoreWriting, ReusePreservesNodeIds) {
  const Manifest original = write_store(graph_, {.parts = 4});
  const auto input_indices = Store(store_path_).read_all<InputIndex>(arrays::kInputIndices);
  GraphSpec relabeled = test::make_random_graph({.feature_dimension = 3, .seed = 1});
  relabeled.edges.assign(graph_.edges.rbegin(), graph_.edges.rend());
  const Manifest rewritten = overwrite_store(relabeled, {.reuse = store_path_});
  EXPECT_EQ(rewritten.part_starts, original.part_starts);
  EXPECT_EQ(rewritten.feature_count, 3);
  EXPECT_EQ(Store(store_path_).read_all<InputIndex>(arrays::kInputIndices), input_indices);
}

TEST_F(StoreWriting, ReuseRejectsDifferentGraph) {
  write_store(graph_, {.parts = 4});
  const auto make_reuse_call = [&](const GraphSpec& spec) {
    return [&, spec] { overwrite_store(spec, {.reuse = store_path_}); };
  };
  EXPECT_THAT(make_reuse_call(test::make_random_graph({.node_count = 201})), fails_with("200 nodes", "201"));
  EXPECT_THAT(make_reuse_call(test::make_random_graph({.seed = 1})), fails_with("edges differ"));
  graph_.names.assign(graph_.node_count, "x");
  EXPECT_THAT(make_reuse_call(graph_), fails_with("node ids differ"));
}

TEST_F(StoreWriting, ReplacesOnlyStoresAndOnlyWithOverwrite) {
  write_store(graph_);
  EXPECT_THAT([&] { write_store(graph_); }, fails_with("already exists", "overwrite"));
  write_text(store_path_ / "notes.txt", "mine");
  EXPECT_THAT([&] { overwrite_store(graph_); }, fails_with("notes.txt"));
  Store(store_path_).verify();

  remove_all(store_path_);
  create_directory(store_path_);
  write_text(store_path_ / "manifest.json", "{}");
  EXPECT_THAT([&] { overwrite_store(graph_); }, fails_with("is not a store"));
  EXPECT_EQ(read_text(store_path_ / "manifest.json"), "{}");
}

TEST_F(StoreWriting, KilledWriterLeavesNoStoreAndRerunCleansUp) {
  EXPECT_EXIT(write_until_killed(false), testing::KilledBySignal(SIGKILL), "");
  EXPECT_THAT(list_parent_directory(),
              testing::UnorderedElementsAre(testing::EndsWith(".partial"), testing::EndsWith(".lock")));
  EXPECT_FALSE(Store::exists(store_path_));
  write_store(graph_);
  EXPECT_THAT(list_parent_directory(), testing::ElementsAre("store"));
}

// Runs `body` on a thread where `syscalls` fail with EINVAL, as on a file system that does not support them.
void run_with_failing_syscalls(const std::vector<uint32_t>& syscalls, const std::function<void()>& body) {
  std::vector<sock_filter> instructions{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const uint32_t syscall_number : syscalls) {
    instructions.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, syscall_number, 0, 1));
    instructions.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL));
  }
  instructions.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog filter{static_cast<uint16_t>(instructions.size()), instructions.data()};
  std::jthread([&] {
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    set_thread_count(1);
    body();
  });
}

TEST_F(StoreWriting, KeepsStoreWithoutAtomicRenameExchange) {
  write_store(graph_, {.parts = 1});
  run_with_failing_syscalls({SYS_renameat2}, [&] { overwrite_store(graph_, {.parts = 2}); });
  EXPECT_THAT(list_parent_directory(), testing::ElementsAre("store"));

  std::vector<Path> files;
  for (const auto& file : std::filesystem::directory_iterator(store_path_))
    files.push_back(file.path().filename());
  StagedDirectory staged(store_path_, files, IfExists::replace);
  run_with_failing_syscalls({SYS_renameat2, SYS_rename},
                            [&] { EXPECT_THAT([&] { staged.commit(); }, fails_with("cannot rename")); });
  Store(store_path_).verify();
  EXPECT_EQ(Store(store_path_).manifest().part_count(), 2);
}

TEST_F(StoreWriting, KilledOverwriteKeepsOldStore) {
  const std::string fingerprint = write_store(graph_).fingerprint;
  EXPECT_EXIT(write_until_killed(true), testing::KilledBySignal(SIGKILL), "");
  Store(store_path_).verify();
  EXPECT_EQ(Store(store_path_).manifest().fingerprint, fingerprint);
  overwrite_store(graph_, {.parts = 2});
  EXPECT_THAT(list_parent_directory(), testing::ElementsAre("store"));
}

}  // namespace
}  // namespace shardsage
