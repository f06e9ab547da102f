#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shardsage {

// Returns the header of a .npy file that holds a C-order array. `type` is a NumPy dtype string, such as
// "<f4".
std::string make_npy_header(std::string_view type, const std::vector<int64_t>& shape);

}  // namespace shardsage
