#include <shardsage/nn/model.h>
#include <shardsage/trainer/options/share_options.h>
#include <shardsage/trainer/tasks/link_defaults.h>

namespace shardsage {

ShareOptions make_share_options(const TrainOptions& options, const Manifest& manifest) {
  // GraphConv adds one self-loop to each node and LightGCN has none, so the graph's self-loops are dropped
  // for them.
  ShareOptions share_options{
      .weights = options.edge_weights,
      .self_loops = options.stack.model != LayerKind::gcn && options.stack.model != LayerKind::lightgcn,
      .neighbor_input_indices = options.sampler == SamplerKind::labor};
  if (options.has_edge_examples()) set_link_share_options(share_options, options, manifest);
  return share_options;
}

SamplerOptions make_sampler_options(const TrainOptions& options, Model& model, int64_t layer_count,
                                    const ShardedTable& inputs) {
  BlockRequirements requirements = model.get_block_requirements(0);
  for (int64_t layer = 1; layer < layer_count; ++layer) {
    const BlockRequirements next = model.get_block_requirements(layer);
    requirements.degrees |= next.degrees;
    requirements.degree_order |= next.degree_order;
    requirements.relation_degrees |= next.relation_degrees;
    requirements.edge_features |= next.edge_features;
    requirements.destination_type_count =
        std::max(requirements.destination_type_count, next.destination_type_count);
  }
  // Sparse rows are projected before they are aggregated, so duplicate sources would repeat the projection.
  requirements.unique_sources |= inputs.is_sparse();
  std::vector<int64_t> fanout = parse_fanout(options.fanout);
  // The fanout of layer 0 is the last one.
  fanout.erase(fanout.begin(), fanout.end() - layer_count);
  return {.fanout = fanout,
          .labor = options.sampler == SamplerKind::labor,
          .requirements = requirements,
          .most_recent = options.sampler == SamplerKind::recent};
}

}  // namespace shardsage
