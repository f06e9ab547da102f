#pragma once

#include <shardsage/graph/graph.h>
#include <shardsage/sampler/sampler_options.h>
#include <shardsage/sampler/share.h>
#include <shardsage/tensor/gather.h>

namespace shardsage {

class ExcludedEdges;

struct Sample {
  // The outermost block first. Each block's destination nodes are the next block's source nodes, and the last
  // block's are the seeds.
  std::vector<Graph> blocks;
  // The ids of the first block's source nodes.
  at::Tensor inputs;
  // The time of each of `inputs`. Undefined if the seeds have no times.
  at::Tensor input_times;
};

// Collective. For each hop, the frontier nodes are sent to their owners, which sample their neighbors. A
// node's sample depends only on `key`, the hop and the node's key. `excluded_edges` are removed after
// sampling. The blocks have the fields of graph/block_fields.h, and are on the GPU if Share::copy_to_device()
// was called.
//
// In a graph with times, seed i and the nodes sampled for it see only the edges before times[i], and a node
// is a separate source for each time. A seed sees all edges if its time is kNoTime or `times` is undefined.
Sample sample_blocks(const Group& group, const Share& share, const at::Tensor& seeds, RandomKey key,
                     const SamplerOptions& options, const ExcludedEdges* excluded_edges = nullptr,
                     const at::Tensor& times = {});

// Sets the dropout keys of `blocks` to those that sample_blocks() derives from `key`.
void set_block_keys(std::span<Graph> blocks, RandomKey key);

}  // namespace shardsage
