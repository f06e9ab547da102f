#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/hetero_graph_conv.h>

namespace shardsage {

HeteroGraphConvImpl::HeteroGraphConvImpl(std::map<std::string, std::shared_ptr<Conv>> layers)
    : layers_(std::move(layers)) {
  const auto layer_list = register_module("mods", std::make_shared<torch::nn::Module>());
  for (const auto& [name, layer] : layers_) layer_list->register_module(name, layer);
}

TensorsByType HeteroGraphConvImpl::forward(const HeteroGraph& graph, const HeteroInput& x,
                                           const TensorsByType& edge_weights) {
  for (const auto& [name, weights] : edge_weights)
    require(layers_.contains(name), "there are edge weights for '{}', which is not an edge type of the layer",
            name);
  const TensorsByType& destinations = x.dst ? *x.dst : x.src;
  TensorsByType sums;
  for (const auto& [edge_type, edges] : graph) {
    const auto& [source_type, name, destination_type] = edge_type;
    if (!x.src.contains(source_type) || !destinations.contains(destination_type)) continue;
    require(layers_.contains(name), "there is no layer for the edge type '{}'", name);
    const at::Tensor& features = destinations.at(destination_type);
    const at::Tensor output = layers_.at(name)->forward(
        edges, {x.src.at(source_type), x.dst ? features : features.slice(0, 0, edges.num_dst())},
        edge_weights.contains(name) ? edge_weights.at(name) : at::Tensor());
    at::Tensor& sum = sums[destination_type];
    if (sum.defined())
      require(sum.sizes() == output.sizes(), "the edge types into '{}' give outputs of shapes {} and {}",
              destination_type, sum.sizes(), output.sizes());
    sum = sum.defined() ? sum.add(output) : output;
  }
  return sums;
}

}  // namespace shardsage
