// Reads a JSON object whose values are numbers or lists of numbers.
#pragma once

#include <shardsage/ingest/tables/node_table.h>
#include <shardsage/io/npy.h>

namespace shardsage::ingest {

// One row per key. A single number is a row of length 1.
struct JsonLists : HostCsr<std::vector<double>> {
  IdTable keys;
  bool has_scalars = false;

  // Nullopt if there are no rows or their lengths differ.
  std::optional<int64_t> find_common_length() const;
};

// `expected` completes "it must map" in error messages.
JsonLists read_json_lists(const ByteSource& source, std::string_view expected);

// Reads a map from each id to a class or to a row of labels, such as GraphSAINT's class_map.json.
NodeTable read_json_labels(const ByteSource& source, const InputOptions& options);
// The same for ids that are row indices. A row without a key is NaN.
NpyArray read_json_label_array(const ByteSource& source, int64_t row_count);

}  // namespace shardsage::ingest
