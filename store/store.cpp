#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/store/store.h>

#include <bit>

namespace shardsage {

static_assert(std::endian::native == std::endian::little,
              "store arrays are little-endian and are not byte-swapped");

bool Store::exists(const Path& directory) {
  // Other programs also write a manifest.json, so its presence is not enough. The array file identifies a
  // store even if its manifest is corrupt.
  std::error_code ignored;
  return is_regular_file(get_manifest_path(directory), ignored) &&
         (is_regular_file(get_array_path(directory, arrays::kSplitPositions), ignored) ||
          read_text(get_manifest_path(directory)).find(kStoreFormat) != std::string::npos);
}

Store::Store(Path directory) : directory_(std::move(directory)) {
  require(exists(directory_), "{} is not a store: it has no manifest.json from shardsage",
          directory_.string());
  manifest_ =
      parse_manifest(read_text(get_manifest_path(directory_)), get_manifest_path(directory_).string());
}

const ArrayInfo& Store::get_array_info(std::string_view array) const {
  const auto found = manifest_.arrays.find(array);
  require(found != manifest_.arrays.end(), "the store {} has no array '{}'", directory_.string(), array);
  return found->second;
}

File Store::open_array(std::string_view array) const {
  const int64_t bytes = get_array_info(array).bytes;
  File file = File::open(get_array_path(directory_, array));
  require(file.size() == bytes, "{} is {}: it has {} bytes, but the manifest specifies {}",
          file.path().string(), file.size() < bytes ? "truncated" : "corrupt", file.size(), bytes);
  return file;
}

int64_t Store::get_chunk_size(const ArrayInfo& array, int64_t chunk) const {
  return std::min(manifest_.chunk_bytes, array.bytes - chunk * manifest_.chunk_bytes);
}

void Store::read_chunk(const File& file, const ArrayInfo& array, int64_t chunk,
                       std::span<std::byte> out) const {
  const int64_t chunk_begin = chunk * manifest_.chunk_bytes;
  file.read(chunk_begin, out);
  if (compute_checksum(out) != array.checksums[chunk]) {
    fail("{} is corrupt: chunk {} (bytes {} to {}) does not match its checksum", file.path().string(), chunk,
         chunk_begin, chunk_begin + out.size() - 1);
  }
}

void Store::read_bytes(std::string_view array, int64_t offset, std::span<std::byte> out) const {
  if (out.empty()) return;
  const ArrayInfo& array_info = get_array_info(array);
  const int64_t end = offset + std::ssize(out);
  require(offset >= 0 && end <= array_info.bytes, "bytes {} to {} are outside the {} bytes of {}", offset,
          end - 1, array_info.bytes, get_array_path(directory_, array).string());
  const File file = open_array(array);
  const int64_t first_chunk = offset / manifest_.chunk_bytes;
  parallel_tasks(ceil_div(end, manifest_.chunk_bytes) - first_chunk, [&](int64_t task) {
    const int64_t chunk = first_chunk + task;
    const int64_t chunk_begin = chunk * manifest_.chunk_bytes;
    const int64_t size = get_chunk_size(array_info, chunk);
    const int64_t copy_begin = std::max(chunk_begin, offset);
    const std::span<std::byte> requested =
        out.subspan(copy_begin - offset, std::min(chunk_begin + size, end) - copy_begin);
    if (std::ssize(requested) == size) {
      read_chunk(file, array_info, chunk, requested);
    } else {
      std::vector<std::byte> chunk_buffer(size);
      read_chunk(file, array_info, chunk, chunk_buffer);
      std::copy_n(chunk_buffer.begin() + (copy_begin - chunk_begin), requested.size(), requested.begin());
    }
  });
}

NodeNames Store::read_names() const {
  if (!manifest_.arrays.contains(arrays::kNames)) return {};
  NodeNames names{read_all<int64_t>(arrays::kNameOffsets),
                  std::string(get_array_info(arrays::kNames).bytes, '\0')};
  read_bytes(arrays::kNames, 0, std::as_writable_bytes(std::span(names.bytes)));
  return names;
}

Labels Store::read_labels() const {
  return read_labels(arrays::kLabels, {manifest_.label_kind, manifest_.label_names});
}

Labels Store::read_labels(std::string_view array, const ExampleInfo& examples) const {
  Labels labels{.kind = examples.label_kind, .names = examples.label_names};
  if (labels.kind == LabelKind::classes) {
    labels.classes = read_all<int32_t>(array);
  } else if (labels.kind != LabelKind::none) {
    labels.values = read_all<float>(array);
  }
  return labels;
}

void Store::verify() const {
  for (const auto& array : manifest_.arrays) {
    const File file = open_array(array.first);
    parallel_for(std::ssize(array.second.checksums), 16, [&](int64_t begin, int64_t end) {
      std::vector<std::byte> bytes;
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        bytes.resize(get_chunk_size(array.second, chunk));
        read_chunk(file, array.second, chunk, bytes);
      }
    });
  }
}

}  // namespace shardsage
