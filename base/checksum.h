#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

struct XXH3_state_s;

namespace shardsage {

// The 64-bit XXH3 hash of `bytes`.
uint64_t compute_byte_checksum(std::span<const std::byte> bytes);

template <class Range>
uint64_t compute_checksum(const Range& values) {
  return compute_byte_checksum(std::as_bytes(std::span(values.data(), values.size())));
}

// An incremental 64-bit XXH3 hash, for bytes that arrive in chunks.
class StreamingChecksum {
 public:
  explicit StreamingChecksum(uint64_t seed = 0);

  void update(std::span<const std::byte> bytes);
  // The hash of all bytes so far, as 16 hexadecimal digits.
  std::string compute_digest() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

}  // namespace shardsage
