#include <ATen/core/grad_mode.h>
#include <shardsage/nn/aggregate_heads.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/kernels/edge_kernels.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

// The order of the autograd inputs.
enum HeadInput {
  kHeadSources,
  kAttention,
  kHeadWeight,
  kDestinations,
  kDestinationWeight,
  kAddend,
  kHeadBias,
  kHeadInputCount
};

struct DestinationChunk {
  int64_t first_row;
  int64_t row_count;
  int64_t first_edge;
  int64_t edge_count;

  at::Tensor slice_rows(const at::Tensor& tensor) const {
    return tensor.defined() ? tensor.narrow(0, first_row, row_count) : tensor;
  }
  at::Tensor slice_edges(const at::Tensor& tensor) const { return tensor.narrow(0, first_edge, edge_count); }
};

class HeadAggregator {
 public:
  HeadAggregator(const Graph& graph, HeadAggregation inputs, Epilogue epilogue)
      : graph_(graph.without_data()),
        inputs_(std::move(inputs)),
        epilogue_(std::move(epilogue)),
        head_count_(inputs_.attention.size(1)),
        sum_dimension_(head_count_ * inputs_.sources.width()) {
    if (!epilogue_.input_indices.defined())
      epilogue_.input_indices = make_range(0, graph.num_dst(), graph.device());
  }

  at::Tensor compute_output() const {
    const at::NoGradGuard no_grad;
    at::Tensor result = allocate_matrix(graph_.num_dst(), inputs_.weight.size(0));
    for (const DestinationChunk& chunk : list_chunks()) {
      const at::Tensor sums = sum_sources(chunk);
      const at::Tensor products = allocate_matrix(chunk.row_count, result.size(1));
      for (int64_t head = 0; head < head_count_; ++head)
        kernels::linear_forward(slice_head(sums, head), slice_head(inputs_.weight, head, 0), {},
                                slice_head(products, head));
      if (inputs_.destinations.defined())
        products.add_(
            kernels::linear_forward(chunk.slice_rows(inputs_.destinations), inputs_.destination_weight, {}));
      if (inputs_.addend.defined()) products.add_(chunk.slice_rows(inputs_.addend));
      chunk.slice_rows(result).copy_(kernels::epilogue_forward(products, slice_epilogue(chunk)));
    }
    return result;
  }

  // `result` is defined if the epilogue has a ReLU.
  std::vector<at::Tensor> compute_gradients(const BackwardContext& context, const at::Tensor& result) const {
    std::vector<at::Tensor> gradients(kHeadInputCount);
    const auto allocate_gradient = [&](HeadInput input, const at::Tensor& value) {
      if (context.needs_grad[input])
        gradients[input] = allocate_pooled(value.sizes(), at::kFloat, graph_.device());
    };
    allocate_gradient(kAttention, inputs_.attention);
    allocate_gradient(kDestinations, inputs_.destinations);
    allocate_gradient(kAddend, inputs_.addend);
    for (const auto& [input, value] : {std::pair{kHeadWeight, inputs_.weight},
                                       {kDestinationWeight, inputs_.destination_weight},
                                       {kHeadBias, epilogue_.bias}}) {
      allocate_gradient(input, value);
      if (gradients[input].defined()) gradients[input].zero_();
    }
    // A source's gradient depends on destinations in any chunk.
    const at::Tensor grad_sums =
        context.needs_grad[kHeadSources] ? allocate_matrix(graph_.num_dst(), sum_dimension_) : at::Tensor();
    for (const DestinationChunk& chunk : list_chunks()) {
      add_chunk_gradients(chunk, chunk.slice_rows(context.grad_output), chunk.slice_rows(result),
                          grad_sums.defined() ? chunk.slice_rows(grad_sums)
                                              : allocate_matrix(chunk.row_count, sum_dimension_),
                          gradients);
    }
    if (grad_sums.defined()) {
      gradients[kHeadSources] = allocate_matrix(graph_.num_src(), inputs_.sources.width());
      kernels::sum_edges({.values = {{grad_sums, graph_.edge_destinations()}},
                          .groups = graph_.out_csr(),
                          .edge_count = graph_.num_edges(),
                          .weights = inputs_.attention,
                          .layout = kernels::HeadLayout::shared_result},
                         gradients[kHeadSources]);
    }
    return gradients;
  }

 private:
  at::Tensor allocate_matrix(int64_t row_count, int64_t column_count) const {
    return allocate_pooled({row_count, column_count}, at::kFloat, graph_.device());
  }

  at::Tensor slice_head(const at::Tensor& matrix, int64_t head, int64_t dim = 1) const {
    if (!matrix.defined()) return matrix;
    const int64_t size = matrix.size(dim) / head_count_;
    return matrix.narrow(dim, head * size, size);
  }

  Epilogue slice_epilogue(const DestinationChunk& chunk) const {
    return {epilogue_.bias, epilogue_.relu, epilogue_.dropout, chunk.slice_rows(epilogue_.input_indices)};
  }

  std::vector<DestinationChunk> list_chunks() const {
    const Csr& edges = graph_.in_csr();
    // A chunk needs consecutive edge ids, and offsets that the host can read.
    if (edges.edge_ids.defined() || !graph_.device().is_cpu())
      return {{0, edges.row_count(), 0, edges.entry_count()}};
    constexpr int64_t kElementsPerThread = 1 << 19;
    constexpr int64_t kMinRowsPerThread = 256;
    const int64_t chunk_size = get_thread_count() * kMinRowsPerThread *
                               ceil_div(kElementsPerThread, kMinRowsPerThread * sum_dimension_);
    const auto indptr = as_span<const int64_t>(edges.indptr);
    std::vector<DestinationChunk> chunks;
    for (int64_t begin = 0; begin < edges.row_count(); begin += chunk_size) {
      const int64_t end = std::min(begin + chunk_size, edges.row_count());
      chunks.push_back({begin, end - begin, indptr[begin], indptr[end] - indptr[begin]});
    }
    return chunks;
  }

  at::Tensor sum_sources(const DestinationChunk& chunk) const {
    const Csr& edges = graph_.in_csr();
    at::Tensor sums = allocate_matrix(chunk.row_count, sum_dimension_);
    kernels::sum_edges(
        {.values = {{inputs_.sources, graph_.edge_sources()}},
         .groups = {edges.indptr.narrow(0, chunk.first_row, chunk.row_count + 1), {}, edges.edge_ids},
         .edge_count = edges.entry_count(),
         .weights = inputs_.attention,
         .layout = kernels::HeadLayout::shared_values},
        sums);
    return sums;
  }

  void add_chunk_gradients(const DestinationChunk& chunk, const at::Tensor& grad_output,
                           const at::Tensor& result, const at::Tensor& grad_sums,
                           const std::vector<at::Tensor>& gradients) const {
    const auto add_gradient = [](const at::Tensor& total, const at::Tensor& term) {
      if (total.defined()) total.add_(term);
    };
    const kernels::LinearGradients masked = kernels::linear_backward(
        {.epilogue = slice_epilogue(chunk), .result = result, .grad_x = chunk.slice_rows(gradients[kAddend])},
        grad_output);
    add_gradient(gradients[kHeadBias], masked.bias);
    // Applying the ReLU's mask again changes nothing, and lets the weight gradients skip the zeros.
    const Epilogue mask{.relu = epilogue_.relu};
    if (inputs_.destinations.defined()) {
      const kernels::LinearBackwardArgs args{.x = chunk.slice_rows(inputs_.destinations),
                                             .weight = inputs_.destination_weight,
                                             .epilogue = mask,
                                             .result = result,
                                             .needs_grad_x = gradients[kDestinations].defined(),
                                             .grad_x = chunk.slice_rows(gradients[kDestinations])};
      add_gradient(gradients[kDestinationWeight], kernels::linear_backward(args, masked.x).weight);
    }
    const at::Tensor sums = sum_sources(chunk);
    for (int64_t head = 0; head < head_count_; ++head) {
      const kernels::LinearBackwardArgs args{.x = slice_head(sums, head),
                                             .weight = slice_head(inputs_.weight, head, 0),
                                             .epilogue = mask,
                                             .result = slice_head(result, head),
                                             .grad_x = slice_head(grad_sums, head)};
      add_gradient(slice_head(gradients[kHeadWeight], head, 0),
                   kernels::linear_backward(args, slice_head(masked.x, head)).weight);
    }
    if (!gradients[kAttention].defined()) return;
    kernels::dot_edges({{inputs_.sources, chunk.slice_edges(graph_.edge_sources())}},
                       {grad_sums, chunk.slice_edges(graph_.edge_destinations()).sub(chunk.first_row)},
                       kernels::HeadLayout::shared_values, chunk.slice_edges(gradients[kAttention]));
  }

  Graph graph_;
  HeadAggregation inputs_;
  Epilogue epilogue_;
  int64_t head_count_;
  int64_t sum_dimension_;
};

}  // namespace

at::Tensor aggregate_heads(const Graph& graph, const HeadAggregation& inputs, const Epilogue& epilogue) {
  const HeadAggregation checked{
      inputs.sources.is_view() ? inputs.sources : to_kernel_input(inputs.sources.tensor(), "features"),
      to_kernel_input(inputs.attention, "attention weights").contiguous(),
      inputs.weight,
      to_kernel_input(inputs.destinations, "features"),
      inputs.destination_weight,
      inputs.addend};
  const HeadAggregator aggregator(graph, checked, epilogue);
  at::Tensor result = aggregator.compute_output();
  const std::vector autograd_inputs{
      checked.sources.table(),    checked.attention, checked.weight, checked.destinations,
      checked.destination_weight, checked.addend,    epilogue.bias};
  std::vector<at::Tensor> saved = autograd_inputs;
  saved.push_back(epilogue.relu ? result : at::Tensor());
  set_backward(result, autograd_inputs, saved, [aggregator](const BackwardContext& context) {
    return aggregator.compute_gradients(context, context.saved.back());
  });
  return result;
}

}  // namespace shardsage
