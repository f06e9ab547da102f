#include <shardsage/comm/collectives.h>
#include <shardsage/nn/model.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/sampler.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>
#include <shardsage/trainer/inference/inference.h>

namespace shardsage {
namespace {

constexpr int64_t kMaxInferenceChunkEdges = 1 << 18;
// The cost of one destination node's rows, in edges, for sizing chunks.
constexpr int64_t kEdgesPerDestination = 16;
constexpr int64_t kMinProjectedDimension = 256;

// Assembles chunks of rows into one tensor, which is allocated when the first chunk determines its dimension.
class ChunkCollector {
 public:
  // If `reusable` has the shape of the result, it is overwritten instead of allocating a tensor.
  ChunkCollector(int64_t row_count, at::Device device, at::Tensor reusable = {})
      : row_count_(row_count), device_(device), reusable_(std::move(reusable)) {}

  void write(int64_t begin, const at::Tensor& chunk) {
    if (!result_.defined() && chunk.size(0) == row_count_) {
      result_ = chunk.to(device_).contiguous();
      return;
    }
    const std::array shape{row_count_, chunk.size(1)};
    if (!result_.defined())
      result_ = reusable_.defined() && reusable_.sizes().equals(shape)
                    ? reusable_
                    : allocate_unpooled(shape, at::kFloat, device_);
    result_.narrow(0, begin, chunk.size(0)).copy_(chunk);
  }

  const at::Tensor& result() const { return result_; }

 private:
  int64_t row_count_;
  at::Device device_;
  at::Tensor reusable_;
  at::Tensor result_;
};

// The local `rows` of `table`, on `device`. Consecutive rows are returned as a view, so the result must not
// be modified.
Rows get_local_rows(at::Device device, const ShardedTable& table, const at::Tensor& rows) {
  const Rows local = table.select_local_rows(rows);
  if (device.is_cpu() && local.is_view() && local.size() > 0 && local.table().scalar_type() == at::kFloat) {
    const auto table_rows = as_span<const Row>(local.index());
    if (std::ranges::adjacent_find(table_rows, [](Row a, Row b) { return b != a + 1; }) == table_rows.end())
      return local.table().narrow(0, table_rows[0], local.size());
  }
  return table.transfer_rows(local, device);
}

at::Tensor project_rows(Conv& conv, const ShardedTable& input, const at::Tensor& rows, at::Device device) {
  const int64_t chunk_size = device.is_cpu() ? 4096 : 1 << 16;
  ChunkCollector projected(rows.numel(), input.device());
  for (int64_t begin = 0; begin < std::max<int64_t>(1, rows.numel()); begin += chunk_size) {
    projected.write(begin,
                    conv.project(get_local_rows(device, input, rows.slice(0, begin, begin + chunk_size))));
  }
  return projected.result();
}

}  // namespace

Inference::Inference(Group group, const Share& share, int64_t layer_count, const at::Tensor& rows)
    : group_(std::move(group)), share_(share), required_rows_(layer_count + 1, rows) {
  for (int64_t layer = layer_count - 1; layer >= 0; --layer)
    required_rows_[layer] = add_neighbor_rows(required_rows_[layer + 1]);
}

void Inference::for_each_chunk(const at::Tensor& rows, int64_t max_edges,
                               const std::function<void(int64_t, int64_t)>& body) const {
  const auto row = as_span<const Row>(rows);
  const auto indptr = as_span<const int64_t>(share_.adjacency.indptr);
  const at::Tensor costs = compute_indptr(
      row.size(), [&](int64_t i) { return indptr[row[i] + 1] - indptr[row[i]] + kEdgesPerDestination; });
  const auto cost = as_span<const int64_t>(costs);
  const int64_t chunk_count = std::max<int64_t>(1, count_chunks(group_, cost.back(), max_edges));
  const int64_t cost_per_chunk = ceil_div(cost.back(), chunk_count);
  const auto find_chunk_begin = [&](int64_t chunk) {
    return std::ranges::lower_bound(cost, std::min(cost.back(), chunk * cost_per_chunk)) - cost.begin();
  };
  for (int64_t chunk = 0; chunk < chunk_count; ++chunk)
    body(find_chunk_begin(chunk), find_chunk_begin(chunk + 1) - find_chunk_begin(chunk));
}

at::Tensor Inference::add_neighbor_rows(const at::Tensor& rows) const {
  if (all_reduce_scalar(group_, rows.numel()) == share_.manifest.node_count) return rows;
  std::vector<uint8_t> is_required(share_.ownership.node_count);
  for (const Row row : as_span<const Row>(rows)) is_required[row] = 1;
  for_each_chunk(rows, kMaxInferenceChunkEdges, [&](int64_t begin, int64_t count) {
    const OwnerExchange exchange(
        group_, share_.ownership,
        gather_rows(Ragged{share_.adjacency.indptr, {share_.adjacency.indices}}, rows.narrow(0, begin, count))
            .values[0]);
    for (const Row row : as_span<const Row>(exchange.get_requested_rows())) is_required[row] = 1;
  });
  const at::Tensor required =
      find_positions(is_required.size(), [&](int64_t row) { return is_required[row] != 0; });
  // Above 90% of the nodes, computing all of them is cheaper: their rows are read in place, and earlier
  // layers need no neighbor search.
  const bool is_nearly_all = all_reduce_scalar(group_, required.numel()) >
                             share_.manifest.node_count - share_.manifest.node_count / 10;
  return is_nearly_all ? make_range(0, share_.ownership.node_count) : required;
}

ShardedTable Inference::make_table(const at::Tensor& values, const at::Tensor& rows) const {
  at::Tensor table_rows;
  if (rows.numel() < share_.ownership.node_count) {
    table_rows = allocate_pooled({share_.ownership.node_count}, at::kInt);
    scatter_rows(table_rows, rows, make_range(0, rows.numel()));
  }
  return {share_.ownership, {{}, {values}}, values.size(1), to_device(table_rows, values.device())};
}

// The tables that a layer reads: `input`, optionally with its projection; or `projected` and `self_terms`
// without `input`.
struct Inference::LayerInputs {
  std::optional<ShardedTable> input;
  std::optional<ShardedTable> projected;
  std::optional<ShardedTable> self_terms;

  const ShardedTable& get_sources() const { return projected ? *projected : *input; }
};

void Inference::run_layer(Model& model, int64_t layer, const LayerInputs& layer_inputs,
                          int64_t output_dimension,
                          const std::function<void(int64_t, const at::Tensor&)>& sink) const {
  const ShardedTable& sources = layer_inputs.get_sources();
  const at::Device device = group_.device();
  SamplerOptions options{.fanout = {kAllNeighbors}, .requirements = model.get_block_requirements(layer)};
  if (layer_inputs.projected) options.requirements.unique_sources = false;
  // A typed model projects its inputs, however few columns they have.
  const int64_t source_dimension = sources.is_typed() || sources.dimension() == 0
                                       ? std::max(sources.dimension(), kMinProjectedDimension)
                                       : sources.dimension();
  // A layer that transforms each source or each edge allocates several rows for each, so it gets smaller
  // chunks.
  const int64_t max_edges =
      (device.is_cpu() ? 1 : kGpuChunkFactor) *
      std::min({kMaxInferenceChunkEdges,
                kMaxChunkElements / source_dimension / (options.requirements.unique_sources ? 8 : 1),
                kMaxOutputElements / output_dimension * kEdgesPerDestination});

  const at::Tensor& rows = required_rows_[layer + 1];
  for_each_chunk(rows, std::max(max_edges, 64 * kEdgesPerDestination), [&](int64_t begin, int64_t count) {
    const at::Tensor chunk = rows.narrow(0, begin, count);
    const Sample sample = sample_blocks(group_, share_, share_.to_node_ids(chunk), RandomKey(), options);
    const Graph block = sample.blocks[0].to(device);
    const Rows fetched = sources.transfer_rows(sources.fetch(group_, sample.inputs), device);
    if (!layer_inputs.projected) return sink(begin, model.layer(layer, block, fetched));
    Conv::Inputs inputs{block, fetched,
                        layer_inputs.input ? get_local_rows(device, *layer_inputs.input, chunk) : Rows(),
                        get_edge_weights(block)};
    if (layer_inputs.self_terms)
      inputs.self_term = get_local_rows(device, *layer_inputs.self_terms, chunk).tensor();
    sink(begin, model.get_conv(layer)->combine(inputs));
  });
}

Inference::LayerInputs Inference::compute_next_inputs(Model& model, int64_t layer, LayerInputs layer_inputs,
                                                      const OutputReducer& reducer) const {
  if (Conv* conv = model.get_conv(layer);
      !layer_inputs.projected && conv != nullptr &&
      conv->projects_before_aggregation(layer_inputs.input->is_sparse())) {
    layer_inputs.projected =
        make_table(project_rows(*conv, *layer_inputs.input, required_rows_[layer], group_.device()),
                   required_rows_[layer]);
  }
  const at::Tensor& rows = required_rows_[layer + 1];
  const at::Device output_device = layer_inputs.get_sources().device();
  Conv* next_conv = layer + 2 < std::ssize(required_rows_) ? model.get_conv(layer + 1) : nullptr;
  if (next_conv != nullptr && next_conv->reduces_dimension()) {
    ChunkCollector projected(rows.numel(), output_device);
    ChunkCollector self_terms(rows.numel(), output_device);
    run_layer(model, layer, layer_inputs, 1, [&](int64_t begin, const at::Tensor& chunk) {
      projected.write(begin, next_conv->project(chunk));
      if (const at::Tensor term = next_conv->compute_self_term(chunk); term.defined())
        self_terms.write(begin, term);
    });
    return {.projected = make_table(projected.result(), rows),
            .self_terms = self_terms.result().defined() ? std::optional(make_table(self_terms.result(), rows))
                                                        : std::nullopt};
  }
  // If neighbors are read from `projected`, a row of the other table is read only by its own chunk, so the
  // output can overwrite it. The features, which are the input of layer 0, are never overwritten.
  const std::optional<ShardedTable>& overwritable =
      layer_inputs.self_terms ? layer_inputs.self_terms : layer_inputs.input;
  ChunkCollector output(rows.numel(), output_device,
                        layer_inputs.projected && overwritable && layer > 0
                            ? overwritable->local_rows().values[0]
                            : at::Tensor());
  run_layer(model, layer, layer_inputs, reducer.input_dimension, [&](int64_t begin, const at::Tensor& chunk) {
    output.write(begin, reducer.reduce ? reducer.reduce(begin, chunk) : chunk);
  });
  return {.input = make_table(output.result(), rows)};
}

at::Tensor Inference::run(Model& model, ShardedTable features, const OutputReducer& reducer) const {
  const at::NoGradGuard no_grad;
  const bool was_training = model.is_training();
  model.eval();
  LayerInputs layer_inputs{.input = std::move(features)};
  for (size_t layer = 0; layer + 1 < required_rows_.size(); ++layer)
    layer_inputs = compute_next_inputs(model, layer, std::move(layer_inputs),
                                       layer + 2 == required_rows_.size() ? reducer : OutputReducer());
  model.train(was_training);
  return layer_inputs.input->local_rows().values[0];
}

}  // namespace shardsage
