// The time of a node, an edge or an example.
#pragma once

#include <cstdint>
#include <limits>

namespace shardsage {

// Microseconds since the Unix epoch, in UTC.
using Time = int64_t;

inline constexpr Time kMicrosecondsPerSecond = 1'000'000;
// The time of a row that has none. It precedes every other time, so such a row is visible to every seed.
inline constexpr Time kNoTime = std::numeric_limits<Time>::min();

}  // namespace shardsage
