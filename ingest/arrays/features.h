// Row selection and column concatenation for Features. Dense features are read lazily.
#pragma once

#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

// Row i of the result is row rows[i] of `features`, or zeros where that is -1.
Features select_feature_rows(Features features, std::vector<InputIndex> rows);

// Concatenates along the feature dimension. The result is sparse if either input is.
Features concatenate_features(Features left, Features right, int64_t row_count);

}  // namespace shardsage::ingest
