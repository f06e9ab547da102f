#include <ATen/ops/cat.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/graph/block_fields.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/features/hot_nodes.h>
#include <shardsage/sampler/sampler.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

// The weight of each source node of `block`. A destination keeps its weight, and a neighbor gets its
// destination's weight times the probability that the edge is sampled.
at::Tensor propagate_weights(const Graph& block, const at::Tensor& destination_weights, int64_t fanout) {
  at::Tensor edge_weights;
  if (fanout != kAllNeighbors && block.edata().contains(fields::kRelationDegree)) {
    const at::Tensor& degrees = block.edata()[fields::kRelationDegree];
    edge_weights = gather_rows(destination_weights, compute_edge_rows(block.in_csr()))
                       .mul_(degrees.clamp_max(fanout))
                       .div_(degrees);
  } else {
    const at::Tensor in_degrees = block.in_degrees();
    edge_weights = gather_rows(fanout == kAllNeighbors
                                   ? destination_weights
                                   : destination_weights.mul(in_degrees.clamp_max(fanout)).div(in_degrees),
                               compute_edge_rows(block.in_csr()));
  }
  return at::cat({destination_weights, edge_weights});
}

}  // namespace

NodeWeights::NodeWeights() : ids_{make_range(0, 0)}, weights_{allocate_pooled({0})} {}

void NodeWeights::add(const at::Tensor& ids, const at::Tensor& weights) {
  ids_.push_back(ids);
  weights_.push_back(weights);
  unmerged_count_ += ids.numel();
  if (unmerged_count_ > ids_[0].numel()) merge();
}

void NodeWeights::merge() {
  const UniqueIds merged = unique_with_inverse(at::cat(ids_));
  weights_ = {allocate_pooled(merged.ids.sizes()).zero_().index_add_(0, merged.inverse, at::cat(weights_))};
  ids_ = {merged.ids};
  unmerged_count_ = 0;
}

std::pair<at::Tensor, at::Tensor> NodeWeights::select_top_k(int64_t count) {
  merge();
  const at::Tensor order = weights_[0].argsort(/*stable=*/true, 0, /*descending=*/true).slice(0, 0, count);
  return {ids_[0].index_select(0, order), weights_[0].index_select(0, order)};
}

at::Tensor find_hot_nodes(const Group& group, const Share& share, NodeWeights seeds,
                          const std::vector<int64_t>& fanout, int64_t count) {
  // Low-weight nodes are dropped, so that time and memory scale with the local partition and the cache size
  // rather than with the whole graph.
  const int64_t max_frontier_size =
      share.ownership.node_count + 2 * std::min(count, share.manifest.node_count);
  NodeWeights frontier = std::move(seeds);
  for (size_t hop = 0; hop < fanout.size(); ++hop) {
    const auto [ids, expected_counts] = std::exchange(frontier, {}).select_top_k(max_frontier_size);
    // A node that is sampled several times in a step is expanded only once, so its expected count is
    // converted to the probability of at least one occurrence.
    const at::Tensor probabilities = expected_counts.neg().expm1().neg();
    // With uniform sampling, all neighbors are equally likely. With weighted sampling, one sample
    // approximates the unequal probabilities.
    const bool is_weighted = share.edge_weight_mode == EdgeWeights::sampling;
    const SamplerOptions options{.fanout = {is_weighted ? fanout[hop] : kAllNeighbors},
                                 .requirements = {.unique_sources = false,
                                                  .ids = false,
                                                  .degrees = false,
                                                  .relation_degrees = share.relations.defined(),
                                                  .edge_features = false}};
    const int64_t mean_degree = 1 + share.manifest.directed_edge_count / share.manifest.node_count;
    const int64_t chunk_count = count_chunks(group, ids.numel() * mean_degree, kEdgesPerExchange);
    for (int64_t chunk = 0; chunk < chunk_count; ++chunk) {
      // High-degree nodes come first, so the chunks are strided to balance their sizes.
      const auto select_chunk = [&](const at::Tensor& values) {
        return values.slice(0, chunk, {}, chunk_count).contiguous();
      };
      const Sample sample = sample_blocks(group, share, select_chunk(ids), RandomKey(hop), options);
      const at::Tensor weights = propagate_weights(sample.blocks[0], select_chunk(probabilities),
                                                   is_weighted ? kAllNeighbors : fanout[hop]);
      if (hop + 1 < fanout.size()) {
        frontier.add(sample.inputs, weights);
      } else {
        const at::Tensor remote = share.ownership.find_remote_positions(sample.inputs);
        frontier.add(gather_rows(sample.inputs, remote), gather_rows(weights, remote));
      }
    }
  }
  return frontier.select_top_k(count).first;
}

}  // namespace shardsage
