#pragma once

#include <shardsage/store/store.h>

namespace shardsage {

// Reconstructs the Dataset that `store` was built from, with duplicate edges merged. Verifies all checksums
// first.
Dataset read_store(const Store& store);

}  // namespace shardsage
