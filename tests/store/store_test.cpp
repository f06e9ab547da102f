#include <shardsage/store/store_writer.h>

#include <fstream>
#include <numeric>

#include "support/expect.h"
#include "support/scratch.h"

namespace shardsage {
namespace {

using test::fails_with;

// A store with one int32 array of slightly more than three chunks, whose element i is i.
class StoreFiles : public testing::Test {
 protected:
  static constexpr int64_t kValueCount = 800'000;

  StoreFiles() : values_(kValueCount) {
    std::iota(values_.begin(), values_.end(), 0);
    StoreWriter writer(path_, false);
    writer.manifest().part_starts = {0, 0};
    ArrayWriter array = writer.create_array(arrays::kNeighbors);
    array.append(std::span(values_).first(1001));
    array.append(std::span(values_).subspan(1001));
    writer.close();
    writer.commit();
  }

  std::vector<int32_t> read_values(int64_t begin, int64_t count) const {
    return Store(path_).read<int32_t>(arrays::kNeighbors, begin, count);
  }

  void edit_manifest(std::string_view old_text, std::string_view new_text) const {
    std::string text = read_text(get_manifest_path(path_));
    write_text(get_manifest_path(path_), text.replace(text.find(old_text), old_text.size(), new_text));
  }

  test::ScratchDirectory directory_;
  Path path_ = directory_ / "store";
  std::vector<int32_t> values_;
};

TEST_F(StoreFiles, ReadsAnyRange) {
  EXPECT_TRUE(rc::check([&] {
    const int64_t begin = *rc::gen::inRange<int64_t>(0, kValueCount);
    const int64_t count = *rc::gen::inRange<int64_t>(0, kValueCount - begin + 1);
    RC_ASSERT(std::ranges::equal(read_values(begin, count), std::span(values_).subspan(begin, count)));
  }));
  EXPECT_THAT([&] { read_values(kValueCount, 1); }, fails_with("outside", "neighbours.bin"));
}

TEST_F(StoreFiles, ReportsCorruptChunk) {
  std::fstream(get_array_path(path_, arrays::kNeighbors)).seekp(2'500'003).put('x');
  EXPECT_EQ(read_values(7, 1), std::vector{7});
  EXPECT_THAT([&] { read_values(600'000, 1); },
              fails_with("neighbours.bin is corrupt", "chunk 2", "bytes 2097152 to"));
  EXPECT_THAT([&] { Store(path_).verify(); }, fails_with("chunk 2"));
}

TEST_F(StoreFiles, ReportsTruncatedOrMissingArray) {
  resize_file(get_array_path(path_, arrays::kNeighbors), 100);
  EXPECT_THAT([&] { read_values(0, 1); }, fails_with("neighbours.bin is truncated", "100 bytes"));
  remove(get_array_path(path_, arrays::kNeighbors));
  EXPECT_THAT([&] { read_values(0, 1); }, fails_with("cannot open", "neighbours.bin"));
}

TEST_F(StoreFiles, ReportsCorruptManifest) {
  edit_manifest("\"edges\": 0", "\"edges\": 1");
  EXPECT_THAT([&] { read_values(0, 1); }, fails_with("manifest.json is corrupt", "checksum"));
  edit_manifest("}", "");
  EXPECT_THAT([&] { read_values(0, 1); }, fails_with("manifest.json is corrupt"));
}

TEST_F(StoreFiles, RejectsNewerVersion) {
  edit_manifest("\"version\": 2", "\"version\": 3");
  EXPECT_THAT([&] { read_values(0, 1); }, fails_with("store version 3", "up to version 2"));
}

TEST_F(StoreFiles, RejectsConcurrentWriter) {
  const StoreWriter first_writer(path_, true);
  EXPECT_THAT([&] { const StoreWriter second_writer(path_ / "", true); }, fails_with("another process"));
  EXPECT_TRUE(exists(first_writer.get_temporary_path()));
}

}  // namespace
}  // namespace shardsage
