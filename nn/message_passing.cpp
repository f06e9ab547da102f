#include <ATen/ExpandUtils.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/unique_consecutive.h>
#include <c10/util/accumulate.h>
#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/edge_values.h>
#include <shardsage/nn/message_passing.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

using Shape = std::vector<int64_t>;

Shape concat_shapes(Shape prefix, at::IntArrayRef suffix) {
  prefix.insert(prefix.end(), suffix.begin(), suffix.end());
  return prefix;
}

at::IntArrayRef get_row_shape(const at::Tensor& tensor) { return tensor.sizes().slice(1); }

at::Tensor as_matrix(const at::Tensor& tensor) {
  return tensor.dim() == 1 ? tensor.unsqueeze(1) : tensor.flatten(1);
}

// Unsqueezes `u` and `e` to the same number of dimensions, and returns the broadcast shape of their rows.
Shape broadcast_row_shapes(at::Tensor& u, at::Tensor& e) {
  while (u.dim() < e.dim()) u = u.unsqueeze(1);
  while (e.dim() < u.dim()) e = e.unsqueeze(1);
  for (int64_t dim = 1; dim < u.dim(); ++dim) {
    require(u.size(dim) == e.size(dim) || u.size(dim) == 1 || e.size(dim) == 1,
            "cannot multiply node rows of shape {} by edge rows of shape {}", get_row_shape(u),
            get_row_shape(e));
  }
  return at::infer_size(get_row_shape(u), get_row_shape(e));
}

at::Tensor reduce_matrix(const Graph& graph, const at::Tensor& x, const at::Tensor& weights,
                         fn::Reduce::Kind kind) {
  if (kind == fn::Reduce::kMax || kind == fn::Reduce::kMin)
    return aggregate_min_max(graph, x, weights, kind == fn::Reduce::kMax);
  return aggregate(
      graph, x,
      {.edges = weights,
       .destination_scale = kind == fn::Reduce::kMean ? compute_inverse_degrees(graph) : at::Tensor()});
}

at::Tensor reduce_sources(const Graph& graph, const at::Tensor& u, fn::Reduce::Kind kind) {
  return reduce_matrix(graph, as_matrix(u), {}, kind)
      .view(concat_shapes({graph.num_dst()}, get_row_shape(u)));
}

// Treats the edge features `e` as the source features of a graph with one source per edge.
at::Tensor reduce_edges(const Graph& graph, const at::Tensor& e, fn::Reduce::Kind kind) {
  const Csr& incoming = graph.in_csr();
  return reduce_sources(
      Graph(Graph::Kind::bipartite, {incoming.indptr, get_edge_ids(incoming)}, graph.num_edges()), e, kind);
}

at::Tensor reduce_u_mul_e(const Graph& graph, at::Tensor u, at::Tensor e, fn::Reduce::Kind kind) {
  const Shape shape = broadcast_row_shapes(u, e);
  // An edge's row varies over the leading dimensions, such as attention heads, and is broadcast over the
  // rest.
  size_t leading_dims = shape.size();
  while (leading_dims > 0 && e.size(leading_dims) == 1) --leading_dims;
  Shape edge_shape = shape;
  std::fill(edge_shape.begin() + leading_dims, edge_shape.end(), 1);
  const at::Tensor x = as_matrix(u.expand(concat_shapes({-1}, shape)));
  const at::Tensor weights = as_matrix(e.expand(concat_shapes({-1}, edge_shape)));
  const int64_t head_count = weights.size(1) == x.size(1) ? 1 : weights.size(1);
  const std::vector<at::Tensor> x_heads = x.chunk(head_count, 1);
  const std::vector<at::Tensor> weight_heads = weights.chunk(head_count, 1);
  std::vector<at::Tensor> reduced(head_count);
  for (int64_t head = 0; head < head_count; ++head)
    reduced[head] = reduce_matrix(graph, x_heads[head], weight_heads[head], kind);
  return (head_count == 1 ? reduced[0] : at::cat(reduced, 1)).view(concat_shapes({graph.num_dst()}, shape));
}

at::Tensor reduce_fused(const Graph& graph, const fn::Message& message, const fn::Reduce& reduce) {
  require(message.out == reduce.message, "the reduce function reads '{}', but the message is '{}'",
          reduce.message, message.out);
  if (message.edge.empty()) return reduce_sources(graph, graph.srcdata()[message.source], reduce.kind);
  if (message.source.empty()) return reduce_edges(graph, graph.edata()[message.edge], reduce.kind);
  return reduce_u_mul_e(graph, graph.srcdata()[message.source], graph.edata()[message.edge], reduce.kind);
}

EdgeFunction to_edge_function(const MessageFunction& function) {
  if (const auto* user_function = std::get_if<EdgeFunction>(&function)) return *user_function;
  return [message = std::get<fn::Message>(function)](const EdgeBatch& edges) -> Named {
    if (message.edge.empty()) return {{message.out, edges.src[message.source]}};
    if (message.source.empty()) return {{message.out, edges.data[message.edge]}};
    at::Tensor u = edges.src[message.source];
    at::Tensor e = edges.data[message.edge];
    broadcast_row_shapes(u, e);
    return {{message.out, u.mul(e)}};
  };
}

BatchFields view_fields(const Fields& fields) {
  return BatchFields([&fields](const std::string& name) { return fields[name]; });
}

// Computes table[rows], where the int32 indices `rows` depend only on the graph structure. LibTorch's
// backward would sort them on every call; here `graph` caches the sorted indices under `name`.
at::Tensor gather_differentiable(const Graph& graph, const std::string& name, const at::Tensor& table,
                                 const at::Tensor& rows) {
  const int64_t row_count = table.size(0);
  const auto group_edges = [structure = graph.without_data(), name, rows, row_count] {
    const std::vector<at::Tensor> groups = structure.get_or_compute("transposed index of " + name, [&] {
      const Csr csr = coo_to_csr(rows, rows, row_count);
      return std::vector{csr.indptr, csr.indices, csr.edge_ids};
    });
    return Csr{groups[0], groups[1], groups[2]};
  };
  return gather_by_index(table, {rows, row_count, group_edges});
}

Fields to_fields(const Named& named, int64_t row_count, const char* row_noun) {
  Fields fields(row_count, row_noun);
  for (const auto& [name, value] : named) fields.set(name, value);
  return fields;
}

at::Tensor combine_endpoints(const Graph& graph, const fn::EndpointMessage& message) {
  at::Tensor u = graph.srcdata()[message.source];
  at::Tensor v = graph.dstdata()[message.destination];
  require(at::are_expandable(get_row_shape(u), get_row_shape(v)),
          "cannot broadcast source rows of shape {} with destination rows of shape {}", get_row_shape(u),
          get_row_shape(v));
  Shape shape = concat_shapes({-1}, broadcast_row_shapes(u, v));
  const EdgeIndex sources = EdgeIndex::to_sources(graph);
  const EdgeIndex destinations = EdgeIndex::to_destinations(graph);
  if (message.kind == fn::EndpointMessage::kAdd)
    return gather_by_index(u, sources).add(gather_by_index(v, destinations));
  const EdgeOperand left{as_matrix(u.expand(shape)), sources};
  const EdgeOperand right{as_matrix(v.expand(shape)), destinations};
  shape.back() = 1;
  shape.front() = 1;
  const int64_t head_count = c10::multiply_integers(shape);
  shape.front() = graph.num_edges();
  return dot_edge_values({left}, right, head_count).view(shape);
}

Fields make_messages(const Graph& graph, const MessageFunction& message) {
  if (const auto* built_in = std::get_if<fn::EndpointMessage>(&message))
    return to_fields({{built_in->out, combine_endpoints(graph, *built_in)}}, graph.num_edges(), "messages");
  const BatchFields sources([&](const std::string& name) {
    return gather_differentiable(graph, "sources", graph.srcdata()[name], graph.edge_sources());
  });
  const BatchFields destinations([&](const std::string& name) {
    return gather_differentiable(graph, "destinations", graph.dstdata()[name], graph.edge_destinations());
  });
  const EdgeBatch edges{sources, destinations, view_fields(graph.edata())};
  return to_fields(to_edge_function(message)(edges), graph.num_edges(), "messages");
}

// Returns {destinations with incoming edges sorted by in-degree, their edge ids, each bucket's degree, each
// bucket's node count}.
std::vector<at::Tensor> compute_degree_buckets(const Graph& graph) {
  const Csr& incoming = graph.in_csr();
  const auto [sorted, order] = graph.in_degrees().sort(/*stable=*/std::optional(true), 0, false);
  const auto isolated_count = sorted.eq(0).sum().item<int64_t>();
  const at::Tensor nodes = order.slice(0, isolated_count);
  const at::Tensor edges =
      gather_rows(Ragged{incoming.indptr, {get_edge_ids(incoming)}}, nodes.to(at::kInt)).values[0];
  // If the graph has no edges, one empty bucket still determines the shape of the result.
  if (nodes.numel() == 0) return {nodes, edges, to_tensor<int64_t>({1}), to_tensor<int64_t>({0})};
  const auto [degrees, unused, sizes] =
      at::unique_consecutive(sorted.slice(0, isolated_count).cpu(), false, true);
  return {nodes, edges, degrees, sizes};
}

Named reduce_by_degree(const Graph& graph, const Fields& messages, const NodeFunction& reduce) {
  const std::vector<at::Tensor> buckets =
      graph.get_or_compute("degree buckets", [&] { return compute_degree_buckets(graph); });
  const auto degrees = as_span<const int64_t>(buckets[2]);
  const auto sizes = as_span<const int64_t>(buckets[3]);
  // One gather and one split per field: a gather per bucket would allocate a full-size gradient per bucket.
  const auto make_bucket_getter = [&graph](const char* cache_key, const Fields& fields,
                                           const at::Tensor& order, const at::Tensor& counts) {
    return [&graph, &fields, cache_key, order, counts,
            splits = std::map<std::string, std::vector<at::Tensor>>()](const std::string& name,
                                                                       size_t i) mutable {
      if (!splits.contains(name)) {
        splits[name] =
            gather_differentiable(graph, cache_key, fields[name], order)
                .split_with_sizes({counts.const_data_ptr<int64_t>(), static_cast<size_t>(counts.numel())});
      }
      return splits[name][i];
    };
  };
  auto get_data = make_bucket_getter("nodes by degree", graph.dstdata(), buckets[0].to(at::kInt), buckets[3]);
  auto get_messages = make_bucket_getter("edges by degree", messages, buckets[1], buckets[2].mul(buckets[3]));
  std::map<std::string, std::vector<at::Tensor>> bucket_results;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const NodeBatch nodes{BatchFields([&](const std::string& name) { return get_data(name, i); }),
                          BatchFields([&](const std::string& name) {
                            return get_messages(name, i).unflatten(0, {sizes[i], degrees[i]});
                          })};
    for (const auto& [name, value] : to_fields(reduce(nodes), sizes[i], "nodes of this in-degree"))
      bucket_results[name].push_back(value);
  }
  Named reduced;
  for (const auto& [name, values] : bucket_results) {
    const at::Tensor rows = at::cat(values);
    reduced[name] = rows.new_zeros(concat_shapes({graph.num_dst()}, get_row_shape(rows)))
                        .index_copy_(0, buckets[0], rows);
  }
  return reduced;
}

Named pass_messages(const Graph& graph, const MessageFunction& message, const ReduceFunction& reduce) {
  const auto* built_in = std::get_if<fn::Reduce>(&reduce);
  if (built_in == nullptr)
    return reduce_by_degree(graph, make_messages(graph, message), std::get<NodeFunction>(reduce));
  if (const auto* fused = std::get_if<fn::Message>(&message))
    return {{built_in->out, reduce_fused(graph, *fused, *built_in)}};
  return {
      {built_in->out, reduce_edges(graph, make_messages(graph, message)[built_in->message], built_in->kind)}};
}

}  // namespace

void update_all(Graph& graph, const MessageFunction& message, const ReduceFunction& reduce,
                const NodeFunction& apply) {
  // Updates a copy, so that `graph` is unchanged if a user function throws.
  Fields data = graph.dstdata();
  for (const auto& [name, value] : pass_messages(graph, message, reduce)) data.set(name, value);
  if (apply) {
    const Fields empty_mailbox(0, "messages");
    for (const auto& [name, value] : apply({view_fields(data), view_fields(empty_mailbox)}))
      data.set(name, value);
  }
  graph.dstdata() = std::move(data);
}

void apply_edges(Graph& graph, const MessageFunction& message) {
  for (const auto& [name, value] : make_messages(graph, message)) graph.edata().set(name, value);
}

}  // namespace shardsage
