#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/base/output_file.h>
#include <shardsage/tensor/allocator.h>
#include <shardsage/trainer/run/tensor_file.h>

#include <cstring>

namespace shardsage {
namespace {

using nlohmann::json;

constexpr size_t kHeaderLengthBytes = sizeof(uint64_t);

using ByteSpans = std::vector<std::span<const std::byte>>;

std::string compute_file_checksum(const std::string& description, const json& entries,
                                  const ByteSpans& data) {
  const std::string header = description + entries.dump();
  StreamingChecksum digest(compute_checksum(header));
  for (const auto span : data) digest.update(span);
  return digest.compute_digest();
}

TensorFile parse_tensor_file(std::string_view bytes, const Path& path) {
  const auto check = [&](bool condition) {
    require(condition, "{} is corrupt, or was not written by shardsage", path.string());
  };
  uint64_t header_length = 0;
  check(bytes.size() >= kHeaderLengthBytes);
  std::memcpy(&header_length, bytes.data(), kHeaderLengthBytes);
  check(header_length <= bytes.size() - kHeaderLengthBytes);
  json entries =
      json::parse(bytes.substr(kHeaderLengthBytes, header_length), nullptr, /*allow_exceptions=*/false);
  check(entries.is_object() && entries["__metadata__"].is_object());
  json metadata = entries["__metadata__"];
  entries.erase("__metadata__");
  check(metadata["version"].is_string() && metadata["shardsage"].is_string());
  const json version =
      json::parse(metadata["version"].get<std::string>(), nullptr, /*allow_exceptions=*/false);
  check(version.is_number_unsigned() && version >= 1);
  require(version <= kRunFormatVersion,
          "{} has format version {}, but this shardsage reads up to {}: upgrade shardsage", path.string(),
          version.dump(), kRunFormatVersion);

  const std::string description = metadata["shardsage"];
  const std::string_view data = bytes.substr(kHeaderLengthBytes + header_length);
  check(metadata["checksum"] ==
        compute_file_checksum(description, entries, {std::as_bytes(std::span(data))}));

  TensorFile file{.description = json::parse(description), .format_version = version};
  for (const auto& [name, entry] : entries.items()) {
    const at::Tensor& tensor = file.tensors[name] =
        allocate_pooled(entry.at("shape").get<std::vector<int64_t>>());
    const std::string_view stored = data.substr(entry.at("data_offsets").at(0), tensor.nbytes());
    check(stored.size() == tensor.nbytes());
    std::ranges::copy(stored, static_cast<char*>(tensor.data_ptr()));
  }
  return file;
}

}  // namespace

void write_tensor_file(const Path& path, const TensorFile& file) {
  json entries = json::object();
  std::vector<at::Tensor> host_tensors;
  ByteSpans data;
  size_t size = 0;
  for (const auto& [name, tensor] : file.tensors) {
    const at::Tensor& values =
        host_tensors.emplace_back(tensor.detach().to(at::kCPU, at::kFloat).contiguous());
    entries[name] = {
        {"dtype", "F32"}, {"shape", values.sizes().vec()}, {"data_offsets", {size, size + values.nbytes()}}};
    size += data.emplace_back(std::as_bytes(as_span<const float>(values))).size();
  }
  const std::string description = file.description.dump();
  const json metadata{{"format", "pt"},
                      {"version", std::to_string(file.format_version)},
                      {"shardsage", description},
                      {"checksum", compute_file_checksum(description, entries, data)}};
  entries["__metadata__"] = metadata;
  std::string header = entries.dump();
  header.append((8 - header.size() % 8) % 8, ' ');
  const uint64_t header_length = header.size();
  data.insert(data.begin(), {std::as_bytes(std::span(&header_length, 1)), std::as_bytes(std::span(header))});
  OutputFile output(path, IfExists::replace);
  for (const auto span : data) output.append(span);
  output.commit();
}

TensorFile read_tensor_file(const Group& group, const Path& path) {
  return parse_tensor_file(group.broadcast(group.rank() == 0 ? read_text(path) : ""), path);
}

}  // namespace shardsage
