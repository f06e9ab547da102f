#include <shardsage/graph/block_fields.h>
#include <shardsage/sampler/neighbor/hop_args.h>
#include <shardsage/sampler/neighbor/local_sampling.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

namespace shardsage {
namespace {

// The search in a row is a chain of dependent reads, so each link is prefetched for a range of requests.
void prefetch_rows(const HopArgs& args, int64_t begin, int64_t end, bool with_node_keys) {
  for (int64_t i = begin; i < end; ++i) __builtin_prefetch(args.indptr + args.rows[i]);
  for (int64_t i = begin; i < end; ++i) {
    const int64_t first_edge = args.indptr[args.rows[i]];
    const int64_t degree = args.indptr[args.rows[i] + 1] - first_edge;
    if (with_node_keys && degree > args.fanout) __builtin_prefetch(args.node_keys + args.rows[i]);
    if (args.relations != nullptr) __builtin_prefetch(args.relations + first_edge);
    if (args.times == nullptr) continue;
    for (const int64_t offset : {degree - 1, degree / 2, degree / 4, degree - degree / 4 - 1})
      __builtin_prefetch(args.edge_times + first_edge + std::max<int64_t>(0, offset));
  }
}

void prefetch_input_indices(const RandomKeys& random_keys) {
  for (int32_t i = 0; i < std::min(random_keys.degree, 256); i += 16)
    __builtin_prefetch(random_keys.input_indices + i);
}

// Uses three passes, so that the cache misses of the random reads within each pass overlap.
void sample_on_host(const HopArgs& args, int64_t begin, int64_t end) {
  std::vector<RelationSample> samples;
  samples.reserve(end - begin);
  prefetch_rows(args, begin, end, /*with_node_keys=*/true);
  for (int64_t i = begin; i < end; ++i)
    args.for_each_sample(i, [&](const RelationSample& sample) { samples.push_back(sample); });
  for (size_t i = 0; i < samples.size(); ++i) {
    const RelationSample& sample = samples[i];
    if (args.neighbor_input_indices != nullptr && i + 2 < samples.size())
      prefetch_input_indices(samples[i + 2].random_keys);
    const std::span sampled_indices(args.out + sample.first_entry, sample.entry_count);
    sample_indices</*on_gpu=*/false>(sample.random_keys, sampled_indices.data(), args.fanout);
    for (const int32_t index : sampled_indices) {
      __builtin_prefetch(args.neighbors + sample.first_edge + index);
      if (args.out_ages != nullptr) __builtin_prefetch(args.edge_times + sample.first_edge + index);
    }
  }
  for (const RelationSample& sample : samples) args.resolve_edges(sample);
}

HopArgs make_hop_args(const Share& share, const HopRequests& requests, int64_t fanout) {
  const at::Device device = requests.rows.device();
  return {.fanout = static_cast<int32_t>(fanout == kAllNeighbors ? kMaxNodes : std::min(fanout, kMaxNodes)),
          .indptr = as_span<const int64_t>(share.adjacency.indptr, device).data(),
          .node_keys = as_span<const int32_t>(share.node_keys, device).data(),
          .neighbors = as_span<const NodeId>(share.adjacency.indices, device).data(),
          .relations = as_span<const int16_t>(share.relations, device).data(),
          .edge_times = as_span<const Time>(share.edge_times, device).data(),
          .rows = as_span<const Row>(requests.rows, device).data(),
          .times = as_span<const Time>(requests.times, device).data(),
          .end_time = share.end_time};
}

at::Tensor compute_sample_indptr(const HopArgs& args, const at::Tensor& rows) {
  const int64_t count = rows.numel();
  at::Tensor indptr = allocate_pooled({count + 1}, at::kLong, rows.device());
  int64_t* lengths = indptr.data_ptr<int64_t>();
  if (!rows.is_cpu()) {
    gpu::count_samples(rows.device(), args, count, lengths);
    return indptr.cumsum_(0);
  }
  parallel_for(count, 512, [&args, lengths](int64_t begin, int64_t end) {
    if (args.relations != nullptr || args.times != nullptr)
      prefetch_rows(args, begin, end, /*with_node_keys=*/false);
    for (int64_t i = begin; i < end; ++i) lengths[i] = args.count_samples(i);
  });
  lengths[count] = 0;
  exclusive_scan(as_span<int64_t>(indptr));
  return indptr;
}

}  // namespace

at::Tensor HopSample::find_field(std::string_view name) const {
  const auto found = std::ranges::find(field_names, name);
  return found != field_names.end() ? edges.values[1 + (found - field_names.begin())] : at::Tensor();
}

HopSample sample_local_neighbors(const Share& share, const HopRequests& requests, RandomKey key,
                                 int64_t fanout, const SamplerOptions& options) {
  const at::Device device = requests.rows.device();
  const bool has_weights = share.edge_weight_mode == EdgeWeights::messages;
  const bool has_ages = share.edge_times.defined();
  // The fields that are gathered with the positions of the sampled edges.
  std::vector<std::pair<const char*, at::Tensor>> columns;
  if (share.edge_features.defined() && options.requirements.edge_features)
    columns.emplace_back(fields::kEdgeFeatures, share.edge_features);
  if (options.edge_indices) columns.emplace_back(kEdgeIndexField, share.edge_indices);

  HopSample sample;
  if (fanout == kAllNeighbors && !has_ages && !options.requirements.relation_degrees) {
    // Whole rows are copied, which a GPU does with one thread per edge instead of one per request.
    if (has_weights) columns.emplace_back(fields::kWeight, share.weights);
    if (share.relations.defined()) columns.emplace_back(fields::kRelation, share.relations);
    Ragged table{share.adjacency.indptr, {share.adjacency.indices}};
    for (const auto& [name, column] : columns) {
      sample.field_names.push_back(name);
      table.values.push_back(column);
    }
    sample.edges = gather_rows(table, requests.rows);
    if (share.relations.defined()) sample.edges.values.back() = sample.edges.values.back().to(at::kInt);
    return sample;
  }

  HopArgs args = make_hop_args(share, requests, fanout);
  sample.edges.indptr = compute_sample_indptr(args, requests.rows);
  const int64_t edge_count = read_last_element(sample.edges.indptr);
  const auto add_field = [&](const char* name, at::Tensor values) {
    sample.field_names.push_back(name);
    return sample.edges.values.emplace_back(std::move(values));
  };
  const auto allocate = [&](at::ScalarType type) { return allocate_pooled({edge_count}, type, device); };
  args.key = key;
  args.most_recent = options.most_recent;
  args.starts = sample.edges.indptr.const_data_ptr<int64_t>();
  args.out = sample.edges.values.emplace_back(allocate(at::kInt)).data_ptr<int32_t>();
  if (options.labor)
    args.neighbor_input_indices = as_span<const InputIndex>(share.neighbor_input_indices, device).data();
  (has_weights ? args.message_weights : args.sampling_weights) =
      as_span<const float>(share.weights, device).data();
  if (has_weights) args.out_weights = add_field(fields::kWeight, allocate(at::kFloat)).data_ptr<float>();
  if (share.relations.defined())
    args.out_relations = add_field(fields::kRelation, allocate(at::kInt)).data_ptr<int32_t>();
  if (options.requirements.relation_degrees)
    args.out_relation_degrees = add_field(fields::kRelationDegree, allocate(at::kInt)).data_ptr<int32_t>();
  if (has_ages) args.out_ages = add_field(fields::kEdgeAge, allocate(at::kFloat)).data_ptr<float>();
  const at::Tensor positions = columns.empty() ? at::Tensor() : allocate(at::kLong);
  args.out_edges = as_span<int64_t>(positions, device).data();

  if (device.is_cpu()) {
    parallel_for_segments(as_span<const int64_t>(sample.edges.indptr), 1024,
                          std::bind_front(sample_on_host, args));
  } else {
    gpu::sample_neighbors(device, args, requests.rows.numel());
  }
  for (const auto& [name, column] : columns) add_field(name, gather_rows(column, positions));
  return sample;
}

at::Tensor count_visible_edges(const Share& share, const HopRequests& requests) {
  return compute_sample_indptr(make_hop_args(share, requests, kAllNeighbors), requests.rows)
      .diff()
      .to(at::kInt);
}

}  // namespace shardsage
