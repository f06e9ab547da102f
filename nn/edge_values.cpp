// Both operations differentiate one trilinear form: the sum over edges and heads of weight * dot(value,
// other). sum_edge_values() is its derivative by `other`, and dot_edge_values() by the weights, so each is
// also part of the other's backward pass.
#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/edge_values.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/segments.h>

#include <optional>

namespace shardsage {
namespace {

// The order of the autograd inputs. kFactor is the weights of a sum, or `other` of a dot product.
enum EdgeInput { kFirst, kSecond, kFeatures, kFeatureWeight, kFactor, kEdgeInputCount };

EdgeOperand validate_operand(const EdgeOperand& operand, int64_t edge_count, int64_t dimension) {
  const Rows& table = operand.table;
  if (!table.defined()) return {};
  require(table.size() == operand.index.row_count() && table.width() == dimension &&
              operand.index.edge_count() == edge_count,
          "expected features of shape [{}, {}] for {} edges, got [{}, {}] for {}", operand.index.row_count(),
          dimension, edge_count, table.size(), table.width(), operand.index.edge_count());
  return {table.is_view() ? table : to_kernel_input(table.tensor(), "features"), operand.index};
}

bool is_linear(const EdgeValues& values) { return values.negative_slope == 1; }

EdgeValues validate_values(const EdgeValues& values, int64_t head_count, HeadLayout layout) {
  const int64_t edge_count = values.first.index.edge_count();
  const int64_t dimension = values.first.table.width();
  require(head_count > 0 && (layout == HeadLayout::shared_values || dimension % head_count == 0),
          "cannot divide {} columns among {} heads", dimension, head_count);
  TORCH_INTERNAL_ASSERT(layout == HeadLayout::split ||
                        (layout == HeadLayout::shared_values && is_linear(values) &&
                         !values.second.table.defined() && !values.features.defined()));
  if (values.features.defined())
    require(values.features.sizes().equals({edge_count, values.feature_weight.size(1)}),
            "the edge features have shape {}, expected [{}, {}]", values.features.sizes(), edge_count,
            values.feature_weight.size(1));
  return {validate_operand(values.first, edge_count, dimension),
          validate_operand(values.second, edge_count, dimension),
          to_kernel_input(values.features, "edge features"), values.feature_weight, values.negative_slope};
}

kernels::EdgeOperand to_kernel_operand(const EdgeOperand& operand) {
  return {operand.table, operand.index.rows()};
}

kernels::EdgeValues to_kernel_values(const EdgeValues& values) {
  return {to_kernel_operand(values.first), to_kernel_operand(values.second), values.features,
          values.features.defined() ? values.feature_weight.detach().t().contiguous() : at::Tensor(),
          values.negative_slope};
}

std::vector<at::Tensor> list_autograd_inputs(const EdgeValues& values, const at::Tensor& factor) {
  return {values.first.table.table(), values.second.table.table(), values.features, values.feature_weight,
          factor};
}

at::Tensor run_edge_sum(const kernels::EdgeValues& values, const at::Tensor& weights, const EdgeIndex& target,
                        HeadLayout layout) {
  int64_t dimension = values.first.table.width();
  if (layout == HeadLayout::shared_values) dimension *= weights.size(1);
  if (layout == HeadLayout::shared_result) dimension /= weights.size(1);
  at::Tensor out = allocate_pooled({target.row_count(), dimension}, at::kFloat, weights.device());
  kernels::sum_edges({.values = values,
                      .groups = target.get_groups(),
                      .edge_count = target.edge_count(),
                      .weights = weights,
                      .layout = layout},
                     out);
  return out;
}

at::Tensor run_edge_dots(const EdgeValues& values, const EdgeOperand& other, int64_t head_count,
                         HeadLayout layout) {
  at::Tensor out = allocate_pooled({other.index.edge_count(), head_count}, at::kFloat, other.table.device());
  kernels::dot_edges(to_kernel_values(values), to_kernel_operand(other), layout, out);
  return out;
}

// Materializes the gradient of the values for a bounded number of edges at a time, so that the matmul kernels
// can reduce it.
void compute_feature_gradients(const EdgeValues& values, const kernels::EdgeValues& derivative,
                               const at::Tensor& weights, const BackwardContext& context,
                               std::vector<at::Tensor>& gradients) {
  const at::Device device = weights.device();
  const int64_t dimension = values.first.table.width();
  const int64_t chunk_size = ceil_div(device.is_cpu() ? 1 << 20 : 1 << 24, dimension);
  if (context.needs_grad[kFeatures])
    gradients[kFeatures] = allocate_pooled(values.features.sizes(), at::kFloat, device);
  if (context.needs_grad[kFeatureWeight])
    gradients[kFeatureWeight] = values.feature_weight.new_zeros(values.feature_weight.sizes());
  for (int64_t begin = 0; begin < weights.size(0); begin += chunk_size) {
    const at::Tensor features = values.features.slice(0, begin, begin + chunk_size);
    const at::Tensor grad_values = allocate_pooled({features.size(0), dimension}, at::kFloat, device);
    kernels::sum_edges({.values = derivative, .first_edge = begin, .weights = weights}, grad_values);
    const kernels::LinearGradients chunk =
        kernels::linear_backward({.x = features,
                                  .weight = values.feature_weight,
                                  .needs_grad_x = context.needs_grad[kFeatures],
                                  .needs_grad_weight = context.needs_grad[kFeatureWeight]},
                                 grad_values);
    if (context.needs_grad[kFeatures]) gradients[kFeatures].narrow(0, begin, features.size(0)).copy_(chunk.x);
    if (context.needs_grad[kFeatureWeight]) gradients[kFeatureWeight].add_(chunk.weight);
  }
}

// The derivatives of the trilinear form by the inputs of `values`.
std::vector<at::Tensor> compute_value_gradients(const EdgeValues& values, const at::Tensor& weights,
                                                const EdgeOperand& other, HeadLayout layout,
                                                const BackwardContext& context) {
  kernels::EdgeValues derivative{.first = to_kernel_operand(other)};
  if (!is_linear(values)) {
    derivative = to_kernel_values(values);
    derivative.gradient = to_kernel_operand(other);
  }
  if (layout == HeadLayout::shared_values) layout = HeadLayout::shared_result;
  std::vector<at::Tensor> gradients(kEdgeInputCount);
  if (context.needs_grad[kFirst])
    gradients[kFirst] = run_edge_sum(derivative, weights, values.first.index, layout);
  if (context.needs_grad[kSecond])
    gradients[kSecond] = run_edge_sum(derivative, weights, values.second.index, layout);
  if (values.features.defined() && (context.needs_grad[kFeatures] || context.needs_grad[kFeatureWeight]))
    compute_feature_gradients(values, derivative, weights, context, gradients);
  return gradients;
}

}  // namespace

EdgeIndex::EdgeIndex(at::Tensor rows, int64_t row_count, std::function<Csr()> group_edges)
    : rows_(std::move(rows)), row_count_(row_count), group_edges_(std::move(group_edges)) {
  if (group_edges_) return;
  group_edges_ = [rows = rows_, row_count, groups = std::make_shared<std::optional<Csr>>()] {
    if (!*groups) *groups = coo_to_csr(rows, rows, row_count);
    return groups->value_or(Csr());
  };
}

EdgeIndex EdgeIndex::to_sources(const Graph& graph) {
  return {graph.edge_sources(), graph.num_src(),
          [structure = graph.without_data()] { return structure.out_csr(); }};
}

EdgeIndex EdgeIndex::to_destinations(const Graph& graph) {
  return {graph.edge_destinations(), graph.num_dst(), [csr = graph.in_csr()] { return csr; }};
}

EdgeIndex EdgeIndex::to_edges(int64_t edge_count) {
  EdgeIndex index;
  index.row_count_ = edge_count;
  return index;
}

at::Tensor gather_by_index(const at::Tensor& table, const EdgeIndex& index) {
  if (table.scalar_type() != at::kFloat || table.layout() != at::kStrided || table.numel() == 0)
    return table.index_select(0, index.rows().to(at::kLong));
  at::Tensor result = gather_rows(table.detach().contiguous(), index.rows());
  const auto backward_function = [index, shape = table.sizes().vec()](const BackwardContext& context) {
    const Csr groups = index.get_groups();
    const Graph scatter_graph(Graph::Kind::bipartite, {groups.indptr, get_edge_ids(groups)},
                              index.edge_count());
    const at::Tensor& grad_output = context.grad_output;
    return std::vector{
        aggregate(scatter_graph, grad_output.dim() == 1 ? grad_output.unsqueeze(1) : grad_output.flatten(1))
            .view(shape)};
  };
  set_backward(result, {table}, {}, backward_function, Differentiable::yes);
  return result;
}

EdgeOperand broadcast_to_edges(const at::Tensor& row, int64_t edge_count) {
  // One copy for each range of edges lets the threads sum the gradient of `row` in parallel.
  constexpr int64_t kCopyCount = 32;
  const int64_t range_size = edge_count / kCopyCount + 1;
  const at::Device device = row.device();
  Csr groups{make_range(0, kCopyCount + 1, device).to(at::kLong).mul_(range_size).clamp_max_(edge_count)};
  const at::Tensor rows = expand_indptr(groups.indptr, edge_count);
  return {row.reshape({1, -1}).expand({kCopyCount, -1}).contiguous(),
          {rows, kCopyCount, [groups] { return groups; }}};
}

at::Tensor sum_edge_values(const EdgeValues& values, const at::Tensor& weights, const EdgeIndex& target,
                           HeadLayout layout) {
  require(weights.dim() == 2 && weights.size(0) == target.edge_count() &&
              weights.size(0) == values.first.index.edge_count(),
          "the edge weights have shape {}, expected one row for each of {} edges", weights.sizes(),
          target.edge_count());
  const EdgeValues inputs = validate_values(values, weights.size(1), layout);
  const at::Tensor factor = to_kernel_input(weights, "edge weights").contiguous();
  at::Tensor result = run_edge_sum(to_kernel_values(inputs), factor, target, layout);
  const std::vector<at::Tensor> autograd_inputs = list_autograd_inputs(inputs, factor);
  set_backward(result, autograd_inputs, autograd_inputs,
               [inputs, factor, target, layout](const BackwardContext& context) {
                 const EdgeOperand grad_output{context.grad_output, target};
                 std::vector<at::Tensor> gradients =
                     compute_value_gradients(inputs, factor, grad_output, layout, context);
                 if (context.needs_grad[kFactor])
                   gradients[kFactor] = run_edge_dots(inputs, grad_output, factor.size(1), layout);
                 return gradients;
               });
  return result;
}

at::Tensor dot_edge_values(const EdgeValues& values, const EdgeOperand& other, int64_t head_count,
                           HeadLayout layout) {
  const EdgeValues inputs = validate_values(values, head_count, layout);
  const EdgeOperand factor =
      validate_operand({other.table.tensor(), other.index}, inputs.first.index.edge_count(),
                       inputs.first.table.width() * (layout == HeadLayout::shared_values ? head_count : 1));
  at::Tensor result = run_edge_dots(inputs, factor, head_count, layout);
  const std::vector<at::Tensor> autograd_inputs = list_autograd_inputs(inputs, factor.table.table());
  set_backward(
      result, autograd_inputs, autograd_inputs, [inputs, factor, layout](const BackwardContext& context) {
        const at::Tensor weights = context.grad_output.contiguous();
        std::vector<at::Tensor> gradients = compute_value_gradients(inputs, weights, factor, layout, context);
        if (context.needs_grad[kFactor])
          gradients[kFactor] = run_edge_sum(to_kernel_values(inputs), weights, factor.index, layout);
        return gradients;
      });
  return result;
}

}  // namespace shardsage
