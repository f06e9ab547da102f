#pragma once

#include <shardsage/store/dataset.h>

namespace shardsage {

// Returns the same values in sparse format if the dimension is high and most values are zero, and in dense
// format otherwise, regardless of the input format.
Features choose_feature_format(Features features, int64_t node_count);

}  // namespace shardsage
