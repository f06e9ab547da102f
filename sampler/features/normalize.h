// Normalizes a rank's features at load time. The store keeps the original values.
#pragma once

#include <shardsage/sampler/distributed/ownership.h>
#include <shardsage/sampler/features/sharded_table.h>

#include <nlohmann/json.hpp>

namespace shardsage {

// Saved with a model, so that the features of other graphs are normalized identically.
struct Normalization {
  // Divides each row by its L1 norm.
  bool rows = false;
  // (x - shift) * scale for each column. Either may be empty. The columns of the node types are concatenated.
  std::vector<float> shift;
  std::vector<float> scale;
};

void to_json(nlohmann::json& json, const Normalization& record);
void from_json(const nlohmann::json& json, Normalization& record);

// Collective. Returns the Normalization that gives each column a standard deviation of 1 over all nodes, and
// a mean of 0 unless the features are sparse, since centering would make them dense.
// If `rows` is defined, only those rows of the local partition contribute.
Normalization standardize_columns(const Group& group, const ShardedTable& features,
                                  const at::Tensor& rows = {});

// Operates in place where possible. float16 features are converted to float32, so that no value is rounded
// twice.
ShardedTable normalize(ShardedTable features, const Ownership& ownership, const Normalization& normalization);

}  // namespace shardsage
