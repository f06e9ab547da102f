#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/store/store_writer.h>

namespace shardsage {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;

// Whether `name` is a file of a node type's feature table: see Manifest::get_feature_array().
bool is_feature_table_file(const Path& name) {
  const std::string stem = name.stem().string();
  const size_t separator = stem.find_last_not_of("0123456789");
  if (name.extension() != ".bin" || separator == std::string::npos || separator + 1 == stem.size() ||
      stem[separator] != '_')
    return false;
  const std::string array = stem.substr(0, separator);
  return array == arrays::kFeatures || array == arrays::kFeatureIndptr || array == arrays::kFeatureColumns;
}

StagedDirectory stage_store(const Path& directory, bool overwrite) {
  check_store_path(directory, overwrite);
  std::vector<Path> file_names = {get_manifest_path("")};
  for (const std::string_view array : arrays::kAll) file_names.push_back(get_array_path("", array));
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    if (is_feature_table_file(entry.path().filename())) file_names.push_back(entry.path().filename());
  }
  return {directory, std::move(file_names), overwrite ? IfExists::replace : IfExists::fail};
}

}  // namespace

void check_store_path(const Path& directory, bool overwrite) {
  if (!is_occupied(directory)) return;
  require(Store::exists(directory), "{} already exists and is not a store: choose another name",
          directory.string());
  require(overwrite, "the store {} already exists: add {} to replace it", directory.string(),
          "overwrite"_option);
}

void ArrayWriter::append_bytes(int64_t bytes,
                               const std::function<void(int64_t, std::span<std::byte>)>& fill) {
  const int64_t begin = std::exchange(info_.bytes, info_.bytes + bytes);
  const int64_t first_chunk = begin / kChunkBytes;
  info_.checksums.resize(ceil_div(info_.bytes, kChunkBytes));
  parallel_tasks(std::ssize(info_.checksums) - first_chunk, [&](int64_t task) {
    const int64_t chunk_begin = (first_chunk + task) * kChunkBytes;
    const int64_t size = std::min(kChunkBytes, info_.bytes - chunk_begin);
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(size);
    const std::span chunk(buffer.get(), size);
    // The checksum must also cover the bytes that earlier calls wrote to this chunk.
    const int64_t existing_bytes = std::max<int64_t>(begin - chunk_begin, 0);
    file_.read(chunk_begin, chunk.first(existing_bytes));
    fill(chunk_begin + existing_bytes - begin, chunk.subspan(existing_bytes));
    info_.checksums[first_chunk + task] = compute_checksum(chunk);
    file_.write(chunk_begin + existing_bytes, chunk.subspan(existing_bytes));
    file_.start_writeback(chunk_begin, size);
  });
}

StoreWriter::StoreWriter(const Path& directory, bool overwrite)
    : directory_(stage_store(directory, overwrite)) {
  manifest_.chunk_bytes = kChunkBytes;
}

ArrayWriter StoreWriter::create_array(std::string_view name) {
  return {array_files_.emplace_back(File::create(get_array_path(directory_.path(), name))),
          manifest_.arrays[std::string(name)]};
}

void StoreWriter::close() {
  for (File& file : array_files_) file.close();
  write_text(get_manifest_path(directory_.path()), serialize_manifest(manifest_));
}

}  // namespace shardsage
