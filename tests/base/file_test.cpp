#include <shardsage/base/staged_directory.h>

#include "support/expect.h"
#include "support/scratch.h"

namespace shardsage {

using test::fails_with;

int64_t count_entries(const Path& directory) { return std::ssize(list_matching_files(directory, ".*")); }

TEST(OutputFile, UncommittedWriteKeepsOldFileAndRemovesTemporary) {
  const test::ScratchDirectory directory;
  write_text(directory / "a", "old");
  OutputFile(directory / "a", IfExists::replace).append("new");
  EXPECT_EQ(read_text(directory / "a"), "old");
  EXPECT_EQ(count_entries(directory.path()), 1);
}

TEST(OutputFile, ConcurrentWritersCommitAtomically) {
  for (const IfExists if_exists : {IfExists::fail, IfExists::replace}) {
    const test::ScratchDirectory directory;
    OutputFile first(directory / "a", if_exists);
    OutputFile second(directory / "a", if_exists);
    first.append("first, and longer");
    second.append("second");
    first.commit();
    if (if_exists == IfExists::fail) {
      EXPECT_THAT([&] { second.commit(); }, fails_with("already exists", "add overwrite"));
    } else {
      second.commit();
    }
    EXPECT_EQ(read_text(directory / "a"), if_exists == IfExists::fail ? "first, and longer" : "second");
  }
}

TEST(OutputFile, ReplacesTheTargetOfALinkAndKeepsItsPermissions) {
  using std::filesystem::perms;
  const test::ScratchDirectory directory;
  write_text(directory / "private", "old");
  permissions(directory / "private", perms::owner_read | perms::owner_write);
  create_symlink("private", directory / "link");
  write_text(directory / "link", "new");
  EXPECT_EQ(read_text(directory / "private"), "new");
  EXPECT_EQ(status(directory / "private").permissions(), perms::owner_read | perms::owner_write);
}

TEST(OutputFile, RejectsPathsThatAliasAnInput) {
  const test::ScratchDirectory directory;
  create_directories(directory / "data/raw");
  for (const char* name : {"data/raw/edges.csv", "nodes.csv"}) write_text(directory / name, "input");
  create_symlink("../nodes.csv", directory / "data/nodes.csv");
  create_symlink("data", directory / "alias");
  for (const char* name : {"alias/raw/edges.csv", "nodes.csv", "data/../nodes.csv"}) {
    EXPECT_THAT([&] { check_output_path(directory / name, IfExists::replace, {directory / "data"}); },
                fails_with("would replace a file of the input"));
  }
}

TEST(FileLock, LocksARegularFileExclusively) {
  const test::ScratchDirectory directory;
  {
    const FileLock lock(directory / "lock", "the run");
    EXPECT_TRUE(lock.is_enforced() && is_regular_file(directory / "lock"));
    EXPECT_THAT([&] { FileLock(directory / "lock", "the run"); },
                fails_with("another process is writing the run"));
    EXPECT_TRUE(exists(directory / "lock"));
  }
  EXPECT_EQ(count_entries(directory.path()), 0);
}

TEST(StagedDirectory, RemovesOnlyItsOwnStaleTemporaries) {
  const test::ScratchDirectory directory;
  const Path stale = make_temporary_name(directory / "a+b");
  const std::vector unrelated_paths{make_temporary_name(directory / "aab"), directory / "a+b.partial"};
  for (const Path& path : {stale, unrelated_paths[0], unrelated_paths[1]}) create_directory(path);
  StagedDirectory(directory / "a+b", {}, IfExists::fail).commit();
  EXPECT_THAT(list_matching_files(directory.path(), ".*"),
              testing::UnorderedElementsAre(directory / "a+b", unrelated_paths[0], unrelated_paths[1]));
}

TEST(File, ReportsTruncation) {
  const test::ScratchDirectory directory;
  write_text(directory / "short", "abc");
  std::vector<std::byte> bytes(8);
  EXPECT_THAT([&] { File::open(directory / "short").read(0, bytes); },
              test::fails_with("short is truncated", "3 bytes", "needs 8"));
}

}  // namespace shardsage
