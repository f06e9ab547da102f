#include <ATen/ops/cat.h>
#include <shardsage/base/error.h>
#include <shardsage/graph/block.h>
#include <shardsage/graph/block_fields.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

Graph to_block(const Graph& graph, const at::Tensor& destinations) {
  const at::Tensor seeds = validate_ids(destinations, graph.num_nodes(), "destination").to(graph.device());
  const Csr& in_csr = graph.in_csr();
  const Ragged in_edges = gather_rows(Ragged{in_csr.indptr, {in_csr.indices, get_edge_ids(in_csr)}}, seeds);
  const UniqueIds sources = unique_with_inverse(at::cat({seeds, in_edges.values[0]}), seeds.numel());

  Graph block(Graph::Kind::block, {in_edges.indptr, sources.inverse.slice(0, seeds.numel())},
              sources.ids.numel());
  block.set_parent_info({.ids = sources.ids});
  for (const auto& [name, value] : graph.ndata()) {
    block.srcdata().set(name, value.index_select(0, sources.ids));
    block.dstdata().set(name, value.index_select(0, seeds));
  }
  for (const auto& [name, value] : graph.edata())
    block.edata().set(name, value.index_select(0, in_edges.values[1]));
  return block;
}

std::pair<at::Tensor, at::Tensor> expand_as_pair(const at::Tensor& x, const Graph& graph) {
  if (!graph.is_block()) return {x, x};
  require(x.size(0) == graph.num_src(), "the tensor has {} rows, but the block has {} sources", x.size(0),
          graph.num_src());
  return {x, x.narrow(0, 0, graph.num_dst())};
}

std::pair<TensorsByType, TensorsByType> expand_as_pair(const TensorsByType& x,
                                                       const std::map<std::string, int64_t>& num_dst) {
  TensorsByType destinations;
  for (const auto& [type, rows] : x) {
    const auto count = num_dst.find(type);
    require(count != num_dst.end(), "node type '{}' has no entry in num_dst", type);
    require(count->second >= 0 && count->second <= rows.size(0),
            "node type '{}' has {} rows but {} destinations", type, rows.size(0), count->second);
    destinations[type] = rows.narrow(0, 0, count->second);
  }
  return {x, destinations};
}

TypeGroups group_destinations_by_type(const Graph& block, int64_t type_count) {
  const std::vector<at::Tensor> cached = block.get_or_compute(fmt::format("{} type groups", type_count), [&] {
    const at::Tensor destinations = make_range(0, block.num_dst(), block.device());
    const Fields& dstdata = block.dstdata();
    const Csr groups =
        coo_to_csr(dstdata.contains(fields::kNodeType) ? dstdata[fields::kNodeType] : destinations.mul(0),
                   destinations, type_count);
    const at::Tensor positions = allocate_pooled({block.num_dst()}, at::kInt, block.device());
    scatter_rows(positions, groups.indices, destinations);
    return std::vector{groups.indices, positions, read_to_host(groups.indptr)};
  });
  const auto offsets = as_span<const int64_t>(cached[2]);
  return {cached[0], cached[1], {offsets.begin(), offsets.end()}};
}

}  // namespace shardsage
