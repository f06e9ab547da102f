// What follows from a Stack's options and shape without constructing it: validity, dimensions and memory.
#pragma once

#include <shardsage/nn/stack_options.h>

namespace shardsage {

// Fails, naming the option, if a value is out of range or has no effect on the chosen model.
void validate_stack_options(const StackOptions& options);
// Also fails if an option has no effect on a graph of this shape or with this many layers, or if the model
// cannot run on such a graph, as gcn cannot with times.
void validate_stack(const StackOptions& options, const StackShape& shape);

// Whether the model reads fields::kEdgeFeatures.
bool uses_edge_features(const StackOptions& options);

// Whether the last layer outputs `hidden` columns, to which a linear classifier is applied. `hidden`,
// `dropout` and `norm` then have an effect even with one layer.
bool has_output_head(const StackOptions& options, const StackShape& shape);

// Whether the layers are TypedSAGEConv.
bool uses_typed_sage(const StackOptions& options, const StackShape& shape);

// Whether each edge's message is stored, because the layers have no fused path for relations or edge
// attributes.
bool materializes_messages(const StackOptions& options, const StackShape& shape);

// Whether a node type's features of `dimension` pass through a linear layer before layer 0.
bool projects_inputs(const StackOptions& options, const StackShape& shape, int64_t dimension);

// The number of basis matrices in each layer, or 0 if each relation has its own matrix.
int64_t count_bases(const StackOptions& options, const StackShape& shape);

// The dimension of the output of Model::layer(), which layer-wise inference stores for each node.
int64_t get_layer_output_dimension(const StackOptions& options, const StackShape& shape, int64_t layer);

// The expected size of a sampled block.
struct BlockSize {
  double source_count = 0;
  double destination_count = 0;
  double edge_count = 0;
  // Whether the sources' features are a sparse matrix.
  bool has_sparse_inputs = false;
};

// Estimates, in float32 elements, of the parameters of `layer` and of the activations and gradients that it
// holds in a training step. Layer 0 is the farthest from the seeds, and includes the input projection.
double estimate_parameter_count(const StackOptions& options, const StackShape& shape, int64_t layer);
double estimate_activation_count(const StackOptions& options, const StackShape& shape, int64_t layer,
                                 const BlockSize& block);

}  // namespace shardsage
