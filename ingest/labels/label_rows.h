// Row selection for Labels.
#pragma once

#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

// Row i of the result is row rows[i] of `labels`, or unlabeled where that is -1.
Labels select_label_rows(const Labels& labels, std::span<const InputIndex> rows);

// Returns `row_count` unlabeled rows, with `labels` in place from `first_row` on.
Labels pad_labels(Labels labels, int64_t first_row, int64_t row_count);

}  // namespace shardsage::ingest
