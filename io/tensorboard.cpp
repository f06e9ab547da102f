#include <crc32c/crc32c.h>
#include <shardsage/io/tensorboard.h>

#include <chrono>
#include <cstring>

namespace shardsage {
namespace {

template <class T>
std::string to_bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Protobuf encoders for the four wire types that events use: varint, 64-bit, length-delimited and 32-bit.
std::string encode_varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string encode_field(int field_number, int64_t value) {
  return encode_varint(field_number << 3) + encode_varint(value);
}
std::string encode_field(int field_number, double value) {
  return encode_varint(field_number << 3 | 1) + to_bytes(value);
}
std::string encode_field(int field_number, const std::string& value) {
  return encode_varint(field_number << 3 | 2) + encode_varint(value.size()) + value;
}
std::string encode_field(int field_number, float value) {
  return encode_varint(field_number << 3 | 5) + to_bytes(value);
}

enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum SummaryField { kValue = 1 };
enum ValueField { kTag = 1, kSimpleValue = 2 };

std::string append_checksum(const std::string& bytes) {
  return bytes + to_bytes<uint32_t>(std::rotr(crc32c::Crc32c(bytes), 15) + 0xa282ead8U);
}

std::string make_event_record(const std::string& fields) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string message = encode_field(kWallTime, now.count()) + fields;
  return append_checksum(to_bytes<uint64_t>(message.size())) + append_checksum(message);
}

}  // namespace

std::string make_event_file_header() {
  return make_event_record(encode_field(kFileVersion, std::string("brain.Event:2")));
}

size_t measure_complete_records(std::string_view bytes) {
  constexpr size_t kFrameBytes = sizeof(uint64_t) + 2 * sizeof(uint32_t);
  size_t offset = 0;
  while (bytes.size() - offset >= kFrameBytes) {
    uint64_t length = 0;
    std::memcpy(&length, bytes.data() + offset, sizeof(length));
    if (length > bytes.size() - offset - kFrameBytes) break;
    offset += kFrameBytes + length;
  }
  return offset;
}

std::string make_restart_event(int64_t first_step) {
  constexpr int kStatusField = 1;
  constexpr int64_t kStartStatus = 1;
  return make_event_record(encode_field(kStep, first_step) +
                           encode_field(kSessionLog, encode_field(kStatusField, kStartStatus)));
}

std::string make_scalar_event(const nlohmann::json& line) {
  std::string summary;
  for (const nlohmann::json flat = line.flatten(); const auto& [path, value] : flat.items()) {
    if (!value.is_number() || path == "/step") continue;
    summary += encode_field(
        kValue, encode_field(kTag, path.substr(1)) + encode_field(kSimpleValue, value.get<float>()));
  }
  return make_event_record(encode_field(kStep, line.at("step").get<int64_t>()) +
                           encode_field(kSummary, summary));
}

}  // namespace shardsage
