// What a model derives from the edge fields of a block: relations, degrees, ages and features.
#pragma once

#include <shardsage/graph/graph.h>
#include <shardsage/nn/stack_options.h>

namespace shardsage {

// fields::kRelation, or zeros if the block lacks it.
at::Tensor get_edge_relations(const Graph& block);
// fields::kEdgeFeatures. Fails unless it has `dimension` columns.
at::Tensor get_edge_features(const Graph& block, int64_t dimension);

// One column with 1 / (the number of edges that the destination has in the edge's relation).
at::Tensor compute_relation_means(const Graph& block);

// One column for each of up to four weighted means over the edges that a destination has in one relation:
//   0. uniform, and scaled by log(1 + degree) / 2, which makes counts and sums visible;
//   1. uniform;
//   2. proportional to 1 / sqrt(1 + age);
//   3. proportional to 1 / (1 + age).
// A power of the age favors recent edges equally at every time scale, so it needs no unit.
at::Tensor compute_relation_weights(const Graph& block, int64_t head_count);

// An age is encoded by its logarithmic bucket, from one second to centuries. make_age_basis() has one row per
// bucket, with a constant and smooth step functions of the logarithm. Steps let a model treat ages beyond
// those of training like the nearest one.
inline constexpr int64_t kAgeBasisSize = 24;
at::Tensor make_age_basis();
at::Tensor compute_age_buckets(const Graph& block);

// One row per edge: its features, the encoding of its age, the logarithm of its relation's degree, and a code
// of its relation. Each is included only if `shape` has it, so the dimension may be 0.
int64_t get_edge_encoding_dimension(const StackShape& shape);
at::Tensor encode_edges(const Graph& block, const StackShape& shape);

}  // namespace shardsage
