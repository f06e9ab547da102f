#include <gtest/gtest.h>
#include <shardsage/comm/runtime/libraries.h>

namespace shardsage {
namespace {

bool is_mismatch(const std::string& name, const std::string& first_path, const std::string& second_path) {
  return find_library_mismatch({{name, {first_path, "build 1"}}}, {{name, {second_path, "build 2"}}}) == name;
}

TEST(Libraries, MustBeTheSameBuildExceptForTheSystemAndTheDriver) {
  EXPECT_TRUE(is_mismatch("libmetis", "/opt/lib/libmetis.so", "/opt/lib/libmetis.so"));
  EXPECT_TRUE(is_mismatch("libgomp", "/usr/lib64/libgomp.so.1", "/opt/lib/libgomp.so.1"));
  EXPECT_TRUE(is_mismatch("libtorch_cpu", "/usr/lib/libtorch_cpu.so", "/usr/lib/libtorch_cpu.so"));
  EXPECT_FALSE(is_mismatch("libc", "/lib64/libc.so.6", "/usr/lib/x86_64-linux-gnu/libc.so.6"));
  EXPECT_FALSE(is_mismatch("libcuda", "/usr/local/nvidia/libcuda.so.1", "/usr/lib/libcuda.so.1"));
}

TEST(Libraries, MayBeAtDifferentPaths) {
  EXPECT_EQ(find_library_mismatch({{"libc10", {"/a/libc10.so", "1"}}}, {{"libc10", {"/b/libc10.so", "1"}}}),
            std::nullopt);
}

TEST(Libraries, OnlyCoreLibrariesMustBeLoadedOnEveryRank) {
  EXPECT_EQ(find_library_mismatch({}, {{"libtorch_cuda", {"/opt/libtorch_cuda.so", "1"}}}), "libtorch_cuda");
  EXPECT_EQ(find_library_mismatch({{"libprofiler", {"/opt/libprofiler.so", "1"}}}, {}), std::nullopt);
}

}  // namespace
}  // namespace shardsage
