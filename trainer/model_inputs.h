// What a model takes as input for each node type: features, learnable embeddings or a constant.
#pragma once

#include <shardsage/base/option_name.h>
#include <shardsage/store/manifest.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

// The index of the node type `name`. Fails, naming `option`, if the graph has no such type.
int32_t find_node_type(const Manifest& manifest, std::string_view name, OptionName option);

// The ascending node types that TrainOptions::embedding_types selects.
std::vector<int32_t> list_embedding_types(const TrainOptions& options, const Manifest& manifest);

// The dimension of the learnable node embeddings, or 0 if no node type has them.
int64_t get_embedding_dimension(const TrainOptions& options, const Manifest& manifest);

// The sum of the feature dimensions of the node types that have no embeddings.
int64_t count_used_features(const TrainOptions& options, const Manifest& manifest);

StackShape make_stack_shape(const TrainOptions& options, const Manifest& manifest, int64_t output_dimension);

}  // namespace shardsage
