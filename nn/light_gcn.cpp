#include <ATen/ops/cat.h>
#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/light_gcn.h>

namespace shardsage {

at::Tensor propagate_light_gcn(const Graph& graph, const at::Tensor& input, const at::Tensor& edge_weight,
                               int64_t index, int64_t layer_count) {
  const std::vector<at::Tensor> scales = graph.get_or_compute("LightGCN scales", [&] {
    const ParentGraphInfo& parent = graph.parent_info();
    const bool is_sampled = parent.in_degrees.defined();
    const at::Tensor in_degrees =
        is_sampled ? parent.in_degrees.narrow(0, 0, graph.num_dst()) : graph.in_degrees();
    const at::Tensor out_degrees = is_sampled ? parent.out_degrees : graph.out_degrees();
    return std::vector{out_degrees.clamp_min(1).rsqrt(),
                       in_degrees.sqrt().mul_(compute_inverse_degrees(graph))};
  });
  const std::vector<at::Tensor> halves = index == 0 ? std::vector{input, input} : input.chunk(2, 1);
  const at::Tensor embeddings = aggregate(graph, halves[0], {edge_weight, scales[0], scales[1]});
  const at::Tensor sum = embeddings.add(halves[1].narrow(0, 0, graph.num_dst()));
  return index + 1 < layer_count ? at::cat({embeddings, sum}, 1) : sum.div_(layer_count + 1);
}

}  // namespace shardsage
