#include <ATen/ops/cat.h>
#include <shardsage/base/error.h>
#include <shardsage/base/random_streams.h>
#include <shardsage/graph/block_fields.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/link/excluded_edges.h>
#include <shardsage/sampler/neighbor/hop_args.h>
#include <shardsage/sampler/neighbor/local_sampling.h>
#include <shardsage/sampler/sampler.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

namespace shardsage {
namespace {

void check_sampler_options(const Share& share, const SamplerOptions& options, bool has_times) {
  TORCH_INTERNAL_ASSERT(!options.labor || share.neighbor_input_indices.defined());
  require(
      !options.labor || std::ranges::none_of(share.manifest.edge_types, &EdgeTypeInfo::is_event),
      "LABOR sampling requires distinct neighbors, but the graph has edges with times, labels or features");
  require(!options.labor || !has_times, "LABOR sampling does not support seeds with times");
  require(!options.most_recent || share.edge_times.defined(),
          "sampling the most recent edges requires a graph with times");
  require(
      !options.edge_indices || share.edge_indices.defined(),
      "SamplerOptions::edge_indices requires ShareOptions::edge_examples and a graph with types or events");
  require(
      !has_times || !options.requirements.degrees || !share.manifest.directed,
      "the model normalizes by out-degrees, which are not available at a seed's time in a directed graph");
}

HopRequests get_requests(const OwnerExchange& exchange, const at::Tensor& times) {
  return {exchange.get_requested_rows(), times.defined() ? exchange.send(times) : times};
}

// One node has independent dropout masks at different times.
at::Tensor compute_dropout_ids(const Share& share, const HopRequests& requests) {
  at::Tensor keys = gather_rows(share.node_keys, requests.rows);
  if (!requests.times.defined()) return keys;
  const at::Device device = keys.device();
  const auto key = as_span<int32_t>(keys, device);
  const Time* time = as_span<const Time>(requests.times, device).data();
  if (device.is_cpu())
    return tabulate<int32_t>(key.size(), [&](int64_t i) { return IdHashTable::hash_pair(key[i], time[i]); });
  gpu::hash_pairs(device, key, time, key.data());
  return keys;
}

// Every block's source nodes are a prefix of the outermost block's, so one exchange fetches the
// ParentGraphInfo of all blocks.
void fetch_parent_info(const Group& group, const Share& share, Sample& sample,
                       const BlockRequirements& requirements) {
  if (!requirements.ids && !requirements.degrees) return;
  const int64_t node_count = requirements.unique_sources || requirements.degrees ? sample.blocks[0].num_src()
                                                                                 : sample.blocks[0].num_dst();
  const at::Tensor& times = sample.input_times;
  const OwnerExchange exchange(group, share.ownership, sample.inputs.narrow(0, 0, node_count));
  const HopRequests requests =
      get_requests(exchange, times.defined() ? times.narrow(0, 0, node_count) : times);
  Ragged node_data{{}, {compute_dropout_ids(share, requests)}};
  if (requirements.degrees && times.defined()) {
    node_data.values.push_back(count_visible_edges(share, requests));
  } else if (requirements.degrees) {
    node_data.values.push_back(gather_rows(share.out_degrees, requests.rows));
    if (share.manifest.directed || share.edge_weight_mode == EdgeWeights::sampling)
      node_data.values.push_back(gather_rows(share.in_degrees, requests.rows));
  }
  node_data = exchange.reply(node_data);
  for (Graph& block : sample.blocks) {
    const auto slice_sources = [&](const at::Tensor& values) { return values.slice(0, 0, block.num_src()); };
    ParentGraphInfo parent_info{.ids = slice_sources(node_data.values[0])};
    if (requirements.degrees) parent_info.out_degrees = slice_sources(node_data.values[1]);
    if (requirements.degrees) parent_info.in_degrees = slice_sources(node_data.values.back());
    block.set_parent_info(std::move(parent_info));
  }
}

// Collective. Samples the in-edges of the nodes `sample.inputs` on their owners.
HopSample sample_hop(const Group& group, const Share& share, const Sample& sample, RandomKey key,
                     int64_t fanout, const SamplerOptions& options) {
  const OwnerExchange exchange(group, share.ownership, sample.inputs);
  HopSample hop =
      sample_local_neighbors(share, get_requests(exchange, sample.input_times), key, fanout, options);
  hop.edges = exchange.reply(hop.edges);
  return hop;
}

// Prepends the block of `hop` to `sample`, and replaces the inputs with the block's sources.
void prepend_block(Sample& sample, const HopSample& hop, bool unique_sources, int64_t node_count) {
  const int64_t destination_count = sample.inputs.numel();
  const at::Tensor& neighbors = hop.edges.values[0];
  UniqueIds sources{at::cat({sample.inputs, neighbors})};
  if (const at::Tensor& times = sample.input_times; times.defined())
    sources.times = at::cat({times, gather_rows(times, expand_indptr(hop.edges.indptr, neighbors.numel()))});
  if (unique_sources) {
    sources = unique_with_inverse(sources.ids, destination_count, sources.times, node_count);
  } else {
    sources.inverse = make_range(0, sources.ids.numel(), neighbors.device());
  }
  Graph block(Graph::Kind::block, {hop.edges.indptr, sources.inverse.slice(0, destination_count)},
              sources.ids.numel());
  for (size_t i = 0; i < hop.field_names.size(); ++i)
    block.edata().set(hop.field_names[i], hop.edges.values[i + 1]);
  sample.blocks.insert(sample.blocks.begin(), std::move(block));
  sample.inputs = sources.ids;
  sample.input_times = sources.times;
}

// A hop over all neighbors that adds no node is followed by identical hops. Several ranks, or the tasks of a
// GPU's ReadPipeline, would not agree on skipping them.
bool can_repeat_block(const Group& group, const Sample& sample, std::span<const int64_t> fanout, size_t hop) {
  return hop > 0 && fanout[hop] == kAllNeighbors && fanout[hop - 1] == kAllNeighbors && group.size() == 1 &&
         sample.inputs.is_cpu() && sample.blocks.front().num_src() == sample.blocks.front().num_dst();
}

void set_node_types(const Share& share, Sample& sample) {
  if (!share.node_types.defined()) return;
  const at::Tensor types = share.find_node_types(sample.inputs);
  for (Graph& block : sample.blocks) {
    block.srcdata().set(fields::kNodeType, types.narrow(0, 0, block.num_src()));
    block.dstdata().set(fields::kNodeType, types.narrow(0, 0, block.num_dst()));
  }
}

}  // namespace

Sample sample_blocks(const Group& group, const Share& host_share, const at::Tensor& seeds, RandomKey key,
                     const SamplerOptions& options, const ExcludedEdges* excluded_edges,
                     const at::Tensor& times) {
  const Share& share = host_share.device_copy ? *host_share.device_copy : host_share;
  const at::Device device = share.adjacency.indptr.device();
  Sample sample{.inputs = to_device(seeds, device)};
  if (times.defined() && share.edge_times.defined()) {
    const at::Tensor device_times = to_device(times, device);
    sample.input_times = device_times.masked_fill(device_times.eq(kNoTime), share.end_time);
  }
  check_sampler_options(share, options, sample.input_times.defined());
  for (size_t i = 0; i < options.fanout.size(); ++i) {
    if (can_repeat_block(group, sample, options.fanout, i)) {
      sample.blocks.insert(sample.blocks.begin(), Graph(sample.blocks.front()));
      continue;
    }
    HopSample hop = sample_hop(group, share, sample, key.derive(streams::kNeighborSampling).derive(i),
                               options.fanout[i], options);
    if (excluded_edges != nullptr)
      hop.edges = excluded_edges->remove_from(hop.edges, sample.inputs, hop.find_field(fields::kRelation));
    prepend_block(sample, hop, options.requirements.unique_sources || i + 1 < options.fanout.size(),
                  share.manifest.node_count);
  }
  set_node_types(share, sample);
  fetch_parent_info(group, share, sample, options.requirements);
  set_block_keys(sample.blocks, key);
  return sample;
}

void set_block_keys(std::span<Graph> blocks, RandomKey key) {
  for (size_t layer = 0; layer < blocks.size(); ++layer) {
    ParentGraphInfo parent_info = blocks[layer].parent_info();
    if (parent_info.ids.defined()) parent_info.key = key.derive(streams::kDropout).derive(layer);
    blocks[layer].set_parent_info(std::move(parent_info));
  }
}

}  // namespace shardsage
