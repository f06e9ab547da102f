#pragma once

#include <shardsage/base/output_file.h>

namespace shardsage::test {

using ScratchDirectory = TemporaryDirectory;

}  // namespace shardsage::test
