// A .npy file stores no node ids, so the matrices that shardsage writes end with a trailer: a hash of the ids
// in row order. NumPy ignores bytes after the array. When such a file is read as features, the hash detects a
// mismatch in node order.
#pragma once

#include <shardsage/ingest/arrays/arrays.h>

namespace shardsage::ingest {

// Row i of the matrix belongs to node input_indices[i]. If `names` is empty, the ids are 0, 1, 2, ...
std::string make_row_order_trailer(const NodeNames& names, std::span<const InputIndex> input_indices);
// The rows belong to the first `row_count` nodes, in input order.
std::string make_row_order_trailer(const NodeNames& names, int64_t row_count);

// Returns an empty string if the file has no trailer.
std::string read_row_order_trailer(const ByteSource& source);

// Throws Error if `matrix` has a trailer that does not match the first `matrix.row_count` ids in `names`.
void check_row_order(const FeatureMatrix& matrix, const NodeNames& names);

}  // namespace shardsage::ingest
