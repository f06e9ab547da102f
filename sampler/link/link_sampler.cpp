#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/link/link_sampler.h>
#include <shardsage/sampler/link/negative_samples.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>

#include <cmath>

namespace shardsage {
namespace {

// The source and the destination of each edge. Either endpoint of a symmetric edge may be its source.
at::Tensor orient_edges(const TargetRelation& target, const Examples& edges, RandomKey key) {
  const auto positions = as_span<const int64_t>(edges.indices);
  const std::array endpoints{as_span<const NodeId>(edges.targets), as_span<const NodeId>(edges.seeds)};
  const auto select_endpoint = [&](int64_t i) {
    const uint64_t flip = target.is_symmetric ? key.derive(positions[i / 2]).derive(0).uniform_int(2) : 0;
    return endpoints[(i % 2) ^ flip][i / 2];
  };
  return tabulate<NodeId>(2 * positions.size(), select_endpoint).view({std::ssize(positions), 2});
}

// Collective. The `endpoints` of all ranks, as ranks x n x 2 ids that are padded with -1.
at::Tensor gather_endpoints(const Group& group, const at::Tensor& endpoints) {
  const int64_t max_count = all_reduce_scalar(group, endpoints.size(0), ReduceOp::max);
  const at::Tensor padded = allocate_pooled({max_count, 2}, at::kInt).fill_(-1);
  padded.narrow(0, 0, endpoints.size(0)).copy_(endpoints);
  return group.all_gather(padded);
}

at::Tensor find_unique_ids(const at::Tensor& padded_ids) {
  return unique_with_inverse(padded_ids.masked_select(padded_ids.ge(0))).ids;
}

}  // namespace

LinkSampler LinkSampler::with_negatives(const DestinationPool& pool, int64_t negatives_per_edge) const {
  LinkSampler sampler(share_, target_, history_);
  sampler.pool_.emplace(pool);
  sampler.negatives_per_edge_ = negatives_per_edge;
  return sampler;
}

at::Tensor LinkSampler::sample_negatives(const Group& group, const at::Tensor& positions, RandomKey key) {
  const at::Device device = history_ ? at::kCPU : share_.get_sampling_device();
  pool_->move_to(device);
  const at::Tensor device_positions = to_device(positions, device);
  const NegativeSamples samples{key, device_positions.const_data_ptr<int64_t>(), negatives_per_edge_,
                                pool_->size()};
  const int64_t count = positions.numel() * negatives_per_edge_;
  if (device.is_cpu()) return pool_->find_ids(group, tabulate<InputIndex>(count, samples));
  const at::Tensor pool_positions = allocate_pooled({count}, at::kInt, device);
  gpu::sample_negatives(device, samples, as_span<InputIndex>(pool_positions, device));
  return pool_->find_ids(group, pool_positions);
}

SeedBatch LinkSampler::operator()(const Group& group, const Examples& edges, RandomKey key) {
  const at::Tensor endpoints = orient_edges(target_, edges, key);
  at::Tensor nodes = endpoints;
  if (pool_) {
    const at::Tensor negatives =
        sample_negatives(group, edges.indices, key).view({endpoints.size(0), negatives_per_edge_});
    nodes = at::cat({to_device(endpoints, negatives.device()), negatives}, 1);
  }
  const UniqueIds seeds = unique_with_inverse(
      nodes.flatten(), 0, history_ ? edges.times.repeat_interleave(nodes.size(1)) : at::Tensor());
  SeedBatch batch{{edges.global_count, edges.indices, seeds.ids, seeds.inverse.view(nodes.sizes()),
                   seeds.times, edges.columns}};
  if (history_) {
    batch.examples.columns.push_back(history_->compute_features(group, nodes, edges.times));
  } else {
    batch.excluded_edges.emplace(gather_endpoints(group, endpoints),
                                 std::array{target_.forward, target_.reverse});
  }
  return batch;
}

SharedCandidateSampler::SharedCandidateSampler(const Share& share, const TargetRelation& target,
                                               int64_t edge_count, bool finds_edges)
    : share_(share), target_(target), edge_count_(edge_count), finds_edges_(finds_edges) {
  const auto indptr = as_span<const int64_t>(share.adjacency.indptr);
  const EdgeRelations relations(share);
  frequencies_ = tabulate<float>(share.ownership.node_count, [&](int64_t row) {
    int64_t count = 0;
    for (int64_t edge = indptr[row]; edge < indptr[row + 1]; ++edge)
      count += relations[edge] == target.forward ? 1 : 0;
    return (target.is_symmetric ? 0.5F : 1.0F) * count;
  });
}

void SharedCandidateSampler::use_all_candidates(const Group& group, const DestinationPool& pool) {
  all_candidates_ = std::get<0>(pool.find_ids(group, make_range(0, pool.size())).sort());
}

at::Tensor SharedCandidateSampler::compute_log_probabilities(const Group& group, const at::Tensor& candidates,
                                                             int64_t batch_size) const {
  if (all_candidates_.defined()) return allocate_pooled(candidates.sizes()).zero_();
  const at::Tensor frequencies = fetch_values(group, share_, frequencies_, candidates);
  const auto frequency = as_span<const float>(frequencies);
  const double log_miss_probability = std::log1p(-1.0 * batch_size / edge_count_);
  return tabulate<float>(frequency.size(), [&](int64_t i) {
    return std::log(-std::expm1(frequency[i] * log_miss_probability));
  });
}

// The owner of each candidate looks up its edges from the sources of all ranks. `candidates` is ascending.
// The result has a row for each candidate and a column for each of this rank's `sources_by_rank`.
at::Tensor SharedCandidateSampler::find_linked_pairs(const Group& group, const at::Tensor& sources_by_rank,
                                                     const at::Tensor& candidates) const {
  const auto candidate = as_span<const NodeId>(candidates);
  const auto find_first_candidate = [&](int rank) {
    return std::ranges::lower_bound(candidate, NodeId(share_.ownership.starts[rank])) - candidate.begin();
  };
  Counts counts;
  for (int rank = 0; rank < group.size(); ++rank)
    counts.push_back(find_first_candidate(rank + 1) - find_first_candidate(rank));
  const auto local = candidate.subspan(find_first_candidate(group.rank()), counts[group.rank()]);

  const at::Tensor sources = find_unique_ids(sources_by_rank);
  const IdHashMap source_positions(sources);
  const auto indptr = as_span<const int64_t>(share_.adjacency.indptr);
  const auto neighbors = as_span<const NodeId>(share_.adjacency.indices);
  const EdgeRelations relations(share_);
  const int64_t column_count = sources_by_rank.size(1);
  const at::Tensor positions = source_positions.find(sources_by_rank.clamp_min(0).flatten()).add_(1);
  const auto position = as_span<const int32_t>(positions);
  const at::Tensor is_linked = allocate_pooled({group.size() * std::ssize(local), column_count}, at::kBool);
  bool* output = is_linked.data_ptr<bool>();
  parallel_for(local.size(), 64, [&](int64_t begin, int64_t end) {
    // Element 0 stands for the nodes that are not sources.
    std::vector<uint8_t> is_neighbor;
    for (int64_t i = begin; i < end; ++i) {
      is_neighbor.assign(sources.numel() + 1, 0);
      const Row row = local[i] - share_.ownership.first_id;
      for (int64_t edge = indptr[row]; edge < indptr[row + 1]; ++edge) {
        if (target_.links_pair(relations[edge])) is_neighbor[source_positions.find(neighbors[edge]) + 1] = 1;
      }
      for (int64_t rank = 0; rank < std::ssize(counts); ++rank) {
        bool* output_row = output + (rank * std::ssize(local) + i) * column_count;
        for (int64_t column = 0; column < column_count; ++column)
          output_row[column] = is_neighbor[position[rank * column_count + column]] != 0;
      }
    }
  });
  return group.all_to_all(is_linked, Counts(group.size(), local.size()), counts);
}

SeedBatch SharedCandidateSampler::operator()(const Group& group, const Examples& edges, RandomKey key) const {
  const at::Tensor endpoints = orient_edges(target_, edges, key);
  const at::Tensor all_endpoints = gather_endpoints(group, endpoints);
  const UniqueIds sources = unique_with_inverse(endpoints.select(1, 0).contiguous());
  const int64_t source_count = sources.ids.numel();
  const at::Tensor candidates = all_candidates_.defined()
                                    ? all_candidates_
                                    : std::get<0>(find_unique_ids(all_endpoints.select(2, 1)).sort());
  const UniqueIds seeds = unique_with_inverse(at::cat({sources.ids, candidates}));
  const at::Tensor destinations = IdHashMap(candidates).find(endpoints.select(1, 1).contiguous());
  SeedBatch batch{{edges.global_count,
                   edges.indices,
                   seeds.ids,
                   at::stack({sources.inverse, destinations}, 1),
                   {},
                   {seeds.inverse.slice(0, 0, source_count), seeds.inverse.slice(0, source_count),
                    compute_log_probabilities(group, candidates, edges.global_count)}},
                  ExcludedEdges(all_endpoints, {target_.forward, target_.reverse})};
  if (finds_edges_) {
    const at::Tensor padded =
        allocate_pooled({all_reduce_scalar(group, source_count, ReduceOp::max)}, at::kInt).fill_(-1);
    padded.narrow(0, 0, source_count).copy_(sources.ids);
    batch.examples.columns.push_back(find_linked_pairs(group, group.all_gather(padded), candidates)
                                         .narrow(1, 0, source_count)
                                         .contiguous());
  }
  return batch;
}

}  // namespace shardsage
