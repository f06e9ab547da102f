#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/edge_filter.h>
#include <shardsage/sampler/link/edge_examples.h>
#include <shardsage/sampler/link/key_positions.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

// For each local node, the sum of `counts` over all nodes with a lower input index.
at::Tensor compute_input_order_prefix_sum(const Group& group, const Share& share, const at::Tensor& counts) {
  const at::Tensor ordered = reorder_by_input_index(group, share, counts);
  const at::Tensor lower_rank_total =
      group.all_gather(ordered.sum().view({1})).slice(0, 0, group.rank()).sum();
  exclusive_scan(as_span<int64_t>(ordered));
  return fetch_values(group, share, ordered.add_(lower_rank_total), share.input_indices);
}

// The edges for which predicate(row, edge) is true, without the columns that only messages need.
LocalEdges select_example_edges(const Share& share, const auto& predicate) {
  LocalEdges edges = share;
  edges.weights = edges.neighbor_input_indices = edges.relations = edges.edge_features = at::Tensor();
  return select_edges(edges, compute_edge_mask(share, predicate));
}

LocalEdges select_relation_edges(const Share& share, int32_t relation) {
  const EdgeRelations relations(share);
  return select_example_edges(share,
                              [&](int64_t /*row*/, int64_t edge) { return relations[edge] == relation; });
}

// Collective. A stored time includes that of the source node, so the reverse of an event may have an earlier
// one. Lowers each event's time to that of its reverse.
void apply_reverse_times(const Group& group, const Share& share, const TargetRelation& target,
                         Events& events) {
  const LocalEdges reverse = select_relation_edges(share, target.reverse);
  const OwnerExchange exchange(group, share.ownership, reverse.adjacency.indices);
  const at::Tensor reverse_indices = exchange.send(reverse.edge_indices);
  const at::Tensor reverse_times = exchange.send(reverse.edge_times);
  const auto [sorted_indices, order] = events.edge_indices.sort();
  const auto indices = as_span<const int64_t>(sorted_indices);
  const auto rows = as_span<const int64_t>(order);
  const auto times = as_span<Time>(events.times);
  for (const Time* reverse_time = reverse_times.const_data_ptr<Time>();
       const int64_t edge_index : as_span<const int64_t>(reverse_indices)) {
    Time& time = times[rows[std::ranges::lower_bound(indices, edge_index) - indices.begin()]];
    time = std::min(time, *reverse_time++);
  }
}

bool is_linked(const LocalEdges& edges, const TargetRelation& target, Row row, NodeId source) {
  const int64_t* offset = edges.adjacency.indptr.const_data_ptr<int64_t>() + row;
  const auto neighbors = as_span<const NodeId>(edges.adjacency.indices);
  const EdgeRelations relations(edges);
  for (int64_t edge = offset[0]; edge < offset[1]; ++edge) {
    if (neighbors[edge] == source && target.links_pair(relations[edge])) return true;
  }
  return false;
}

}  // namespace

Events list_events(const Group& group, const Share& share, const TargetRelation& target) {
  const LocalEdges edges = select_relation_edges(share, target.forward);
  Events events{edges.adjacency.indices, share.to_node_ids(compute_edge_rows(edges.adjacency)),
                edges.edge_indices,      edges.edge_times,
                edges.edge_labels,       edges.edge_splits};
  if (share.node_times.defined() && target.reverse != target.forward)
    apply_reverse_times(group, share, target, events);
  return events;
}

at::Tensor find_labeled_splits(const Events& events) {
  if (!events.labels.defined() || !events.splits.defined())
    return allocate_pooled({events.size()}, at::kByte).zero_();
  const at::Tensor is_unlabeled =
      events.labels.dim() == 1 ? events.labels.lt(0) : events.labels.isnan().any(1);
  return events.splits.masked_fill(is_unlabeled, static_cast<int>(Split::none));
}

Examples make_event_examples(const Group& group, const Events& events, const at::Tensor& rows) {
  return {all_reduce_scalar(group, rows.numel()),
          find_sorted_positions(group, gather_rows(events.edge_indices, rows)),
          gather_rows(events.destinations, rows), gather_rows(events.sources, rows),
          events.times.defined() ? gather_rows(events.times, rows) : at::Tensor()};
}

Examples list_training_edges(const Group& group, const Share& share, const TargetRelation& target) {
  const EdgeRelations relations(share);
  const auto source_input_indices = as_span<const InputIndex>(share.neighbor_input_indices);
  const auto input_indices = as_span<const InputIndex>(share.input_indices);
  const LocalEdges edges = select_example_edges(share, [&](int64_t row, int64_t edge) {
    return target.is_example(relations[edge], source_input_indices[edge], input_indices[row]);
  });
  const at::Tensor rows = compute_edge_rows(edges.adjacency);
  Examples examples{
      all_reduce_scalar(group, rows.numel()), {}, share.to_node_ids(rows), edges.adjacency.indices};
  if (share.manifest.is_temporal()) {
    // Later rows can change the order of the nodes, but not that of the earlier edges.
    examples.indices = find_sorted_positions(group, edges.edge_indices);
    return examples;
  }
  const at::Tensor& indptr = edges.adjacency.indptr;
  const at::Tensor shifts =
      compute_input_order_prefix_sum(group, share, indptr.diff()).sub_(indptr.slice(0, 0, -1));
  examples.indices = tabulate<int64_t>(
      rows.numel(), [shift = as_span<const int64_t>(shifts), row = as_span<const Row>(rows)](int64_t i) {
        return shift[row[i]] + i;
      });
  return examples;
}

at::Tensor has_edges_between(const Group& group, const Share& share, const TargetRelation& target,
                             const at::Tensor& sources, const at::Tensor& destinations) {
  const OwnerExchange exchange(group, share.ownership, destinations);
  const at::Tensor requested_sources = exchange.send(sources);
  const auto source = as_span<const NodeId>(requested_sources);
  const auto row = as_span<const Row>(exchange.get_requested_rows());
  return exchange.reply(tabulate<bool>(row.size(), [&](int64_t i) {
    return is_linked(share, target, row[i], source[i]) ||
           is_linked(share.held_out, target, row[i], source[i]);
  }));
}

}  // namespace shardsage
