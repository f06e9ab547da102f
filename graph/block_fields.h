// The names of the node and edge fields that the sampler sets on blocks. A field is absent if the graph lacks
// it.
#pragma once

namespace shardsage::fields {

// edata, float32: the edge weight.
inline constexpr const char* kWeight = "weight";
// srcdata and dstdata, int32: the node type. Absent if there is only one.
inline constexpr const char* kNodeType = "node_type";
// edata, int32: the relation, which is an edge type in one direction. It ascends within each destination's
// edges. Absent if there is only one.
inline constexpr const char* kRelation = "relation";
// edata, float32, one row per edge: the encoded edge features.
inline constexpr const char* kEdgeFeatures = "features";
// edata, float32: the seed's time minus the edge's time, in seconds. It is positive, or 0 if the edge has no
// time.
inline constexpr const char* kEdgeAge = "age";
// edata, int32: the number of in-edges that the edge's destination has in the edge's relation, whether
// sampled or not. With times, it counts only the visible ones. Set if BlockRequirements::relation_degrees.
inline constexpr const char* kRelationDegree = "relation_degree";

}  // namespace shardsage::fields
