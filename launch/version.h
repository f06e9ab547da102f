#pragma once

#include <string>

namespace shardsage {

// One line with the version of shardsage, and one for each of its main libraries.
std::string format_versions();

}  // namespace shardsage
