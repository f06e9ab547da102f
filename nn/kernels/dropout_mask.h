// Counter-based dropout: whether an element is kept depends only on the key, the node's input index and the
// column.
#pragma once

#include <shardsage/base/word_hash.h>

namespace shardsage {

struct DropoutMask {
  RandomKey key;
  // An element is dropped if its hash is below `threshold`, so 0 disables dropout.
  uint32_t threshold = 0;
  float scale = 1;

  SHARDSAGE_HOST_DEVICE constexpr bool is_kept(int64_t input_index, uint32_t column) const {
    return hash_counter(key.derive(input_index), column) >= threshold;
  }
  SHARDSAGE_HOST_DEVICE constexpr float get_scale(int64_t input_index, uint32_t column) const {
    return is_kept(input_index, column) ? scale : 0;
  }
};

}  // namespace shardsage
