// Distributes the directed edges to their rows with a counting sort, then sorts each row and merges its
// duplicates.
#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/store/edge_splits.h>
#include <shardsage/store/typed_adjacency.h>
#include <shardsage/store/weight_sums.h>

#include <atomic>
#include <numeric>
#include <tuple>

namespace shardsage {
namespace {

constexpr int64_t kTypedEdgeGrain = 1 << 15;
constexpr int64_t kTypedRowGrain = 1 << 9;
constexpr int64_t kMaxEdgeTypes = std::numeric_limits<int16_t>::max() / 2;

void require_consistent_sizes(const Dataset& dataset) {
  const auto require_rows = [](const auto& column, int64_t expected, std::string_view name) {
    require(column.empty() || std::ssize(column) == expected, "Dataset::{} has {} rows, expected {}", name,
            column.size(), expected);
  };
  require_rows(dataset.edge_splits, dataset.edges.count, "edge_splits");
  require_rows(dataset.edge_type_indices, dataset.edges.count, "edge_type_indices");
  require_rows(dataset.edge_times, dataset.edges.count, "edge_times");
  require_rows(dataset.edge_labels.classes, dataset.edges.count, "edge_labels");
  require_rows(dataset.node_times, dataset.node_count, "node_times");
  require(dataset.node_count <= kMaxNodes, "the graph has {} nodes, and the limit is {}", dataset.node_count,
          kMaxNodes);
  require(std::ssize(dataset.edge_types) <= kMaxEdgeTypes, "the graph has {} edge types, and the limit is {}",
          dataset.edge_types.size(), kMaxEdgeTypes);
}

void add_relations(const Dataset& dataset, TypedAdjacency& graph) {
  const bool has_edge_columns = !dataset.edge_times.empty() || dataset.edge_features.dimension > 0 ||
                                dataset.edge_labels.kind != LabelKind::none;
  for (const EdgeType& type : dataset.edge_types.empty() ? std::vector<EdgeType>(1) : dataset.edge_types) {
    const auto edge_type = static_cast<int32_t>(graph.edge_types.size());
    const auto forward = static_cast<int32_t>(graph.relations.size());
    const bool is_event = has_edge_columns && type.has_columns;
    const bool is_symmetric = type.source_type == type.destination_type && !is_event;
    const int32_t reverse = dataset.directed ? -1 : is_symmetric ? forward : forward + 1;
    graph.edge_types.push_back({type.name, type.source_type, type.destination_type, is_event});
    graph.relations.push_back({edge_type, type.source_type, type.destination_type, false, reverse});
    if (reverse > forward)
      graph.relations.push_back({edge_type, type.destination_type, type.source_type, true, forward});
  }
}

class TypedAdjacencyBuilder {
 public:
  // `graph` has its relations, and receives the rest.
  TypedAdjacencyBuilder(const Dataset& dataset, TypedAdjacency& graph)
      : dataset_(dataset), graph_(graph), has_unmirrored_edge_(graph.relations.size()) {
    for (int64_t index = 0; index < std::ssize(graph.relations); ++index) {
      if (!graph.relations[index].is_reverse) forward_relations_.push_back(static_cast<int16_t>(index));
    }
  }

  void build() && {
    read_edges();
    distribute_edges();
    allocate_columns();
    std::vector<int64_t> indptr(dataset_.node_count + 1);
    parallel_for(dataset_.node_count, kTypedRowGrain, [&](int64_t begin, int64_t end) {
      std::vector<DirectedEdge> row;
      int64_t position = graph_.indptr[begin];
      for (InputIndex node = begin; node < end; ++node) {
        sort_row(node, graph_.indptr[end], row);
        indptr[node + 1] = write_row(node, row, position);
        position += indptr[node + 1];
      }
    });
    std::partial_sum(indptr.begin(), indptr.end(), indptr.begin());
    compact_columns(indptr, graph_.indices, graph_.weights, graph_.relation_indices, graph_.times,
                    graph_.edge_indices, graph_.splits);
    graph_.indptr = std::move(indptr);
    graph_.self_loop_count = self_loop_count_;
    if (!graph_.weights.empty()) halve_mirrored_weights();
    if (dataset_.directed && !graph_.splits.empty()) exclude_reverses_of_held_out_edges();
  }

 private:
  struct DirectedEdge {
    Time time;
    // The input edge index of an event, and otherwise `source`. Duplicates are equal up to this member.
    int64_t order;
    // Twice the input edge index, plus 1 for a reverse edge.
    int64_t code;
    InputIndex source;
    int16_t relation;

    auto get_merge_key() const { return std::tie(relation, time, order); }
    bool operator<(const DirectedEdge& other) const {
      return std::tie(relation, time, order, code) <
             std::tie(other.relation, other.time, other.order, other.code);
    }
  };

  int32_t get_edge_type(int64_t edge) const {
    return dataset_.edge_type_indices.empty() ? 0 : dataset_.edge_type_indices[edge];
  }

  Time compute_time(int64_t edge, InputIndex source) const {
    return std::max(dataset_.edge_times.empty() ? kNoTime : dataset_.edge_times[edge],
                    dataset_.node_times.empty() ? kNoTime : dataset_.node_times[source]);
  }

  void read_edges() {
    const EdgeList& edges = dataset_.edges;
    std::vector<int64_t> type_starts = {0};
    for (const NodeType& type : dataset_.node_types)
      type_starts.push_back(type_starts.back() + type.node_count);
    if (dataset_.node_types.empty()) type_starts.push_back(dataset_.node_count);
    const auto has_type = [&](InputIndex node, int32_t type) {
      return node >= type_starts[type] && node < type_starts[type + 1];
    };
    sources_ = BigArray<InputIndex>(edges.count);
    destinations_ = BigArray<InputIndex>(edges.count);
    if (edges.weighted) weights_ = BigArray<float>(edges.count);
    parallel_for(edges.count, kTypedEdgeGrain, [&](int64_t begin, int64_t end) {
      edges.read(begin, {sources_.subspan(begin, end - begin), destinations_.subspan(begin, end - begin),
                         edges.weighted ? weights_.subspan(begin, end - begin) : std::span<float>()});
      for (int64_t edge = begin; edge < end; ++edge) {
        const EdgeTypeInfo& type = graph_.edge_types.at(get_edge_type(edge));
        if (!has_type(sources_[edge], type.source_type) ||
            !has_type(destinations_[edge], type.destination_type))
          fail("the endpoints of edge {} do not have the node types of its edge type {:?}", edge, type.name);
      }
    });
  }

  // Calls visit(row, code) for each directed edge.
  void for_each_directed_edge(const auto& visit) const {
    for (int64_t edge = 0; edge < dataset_.edges.count; ++edge) {
      visit(destinations_[edge], 2 * edge);
      if (!dataset_.directed && sources_[edge] != destinations_[edge]) visit(sources_[edge], 2 * edge + 1);
    }
  }

  // Until write_row() replaces them, graph_.edge_indices holds the values of DirectedEdge::code.
  void distribute_edges() {
    std::vector<int64_t>& indptr = graph_.indptr;
    indptr.resize(dataset_.node_count + 2);
    for_each_directed_edge([&](int64_t row, int64_t) { ++indptr[row + 2]; });
    std::partial_sum(indptr.begin(), indptr.end(), indptr.begin());
    graph_.edge_indices = BigArray<int64_t>(indptr.back());
    for_each_directed_edge([&](int64_t row, int64_t code) { graph_.edge_indices[indptr[row + 1]++] = code; });
    indptr.pop_back();
  }

  void allocate_columns() {
    const int64_t count = graph_.entry_count();
    graph_.indices = BigArray<InputIndex>(count);
    if (dataset_.edges.weighted) graph_.weights = BigArray<float>(count);
    if (graph_.relations.size() > 1) graph_.relation_indices = BigArray<int16_t>(count);
    if (dataset_.is_temporal()) graph_.times = BigArray<Time>(count);
    if (!dataset_.edge_splits.empty()) graph_.splits = BigArray<Split>(count);
  }

  // Must be inlined: the compiler otherwise removes the call as having no side effects.
  [[gnu::always_inline]] void prefetch_edge(int64_t code) const {
    __builtin_prefetch((code % 2 != 0 ? destinations_ : sources_).data() + code / 2);
    if (!dataset_.edge_type_indices.empty()) __builtin_prefetch(&dataset_.edge_type_indices[code / 2]);
    if (!dataset_.edge_times.empty()) __builtin_prefetch(&dataset_.edge_times[code / 2]);
  }

  // The entries from `end_entry` on belong to another thread.
  void sort_row(InputIndex node, int64_t end_entry, std::vector<DirectedEdge>& row) const {
    constexpr int64_t kPrefetchDistance = 24;
    row.clear();
    for (int64_t entry = graph_.indptr[node]; entry < graph_.indptr[node + 1]; ++entry) {
      if (entry + kPrefetchDistance < end_entry)
        prefetch_edge(graph_.edge_indices[entry + kPrefetchDistance]);
      const int64_t code = graph_.edge_indices[entry];
      const int64_t edge = code / 2;
      const bool is_reverse = code % 2 != 0;
      const int32_t edge_type = get_edge_type(edge);
      const int16_t forward = forward_relations_[edge_type];
      const InputIndex source = is_reverse ? destinations_[edge] : sources_[edge];
      row.push_back(
          {compute_time(edge, source), graph_.edge_types[edge_type].is_event ? edge : int64_t{source}, code,
           source, is_reverse ? static_cast<int16_t>(graph_.relations[forward].reverse_relation) : forward});
    }
    if (!std::is_sorted(row.begin(), row.end())) std::sort(row.begin(), row.end());
  }

  // Writes `row` without its duplicates from `position` on, and returns the number of entries.
  int64_t write_row(InputIndex node, std::span<const DirectedEdge> row, int64_t position) {
    int64_t entry = position;
    for (; !row.empty(); ++entry) {
      const DirectedEdge& first = row.front();
      size_t count = 1;
      while (count < row.size() && row[count].get_merge_key() == first.get_merge_key()) ++count;
      graph_.indices[entry] = first.source;
      graph_.edge_indices[entry] = first.code / 2;
      if (!graph_.relation_indices.empty()) graph_.relation_indices[entry] = first.relation;
      if (!graph_.times.empty()) graph_.times[entry] = first.time;
      if (!graph_.weights.empty()) graph_.weights[entry] = merge_weights(node, row.first(count));
      if (!graph_.splits.empty()) graph_.splits[entry] = merge_splits(row.first(count));
      if (first.source == node) ++self_loop_count_;
      row = row.subspan(count);
    }
    return entry - position;
  }

  float merge_weights(InputIndex node, std::span<const DirectedEdge> duplicates) {
    WeightSums sums;
    for (const DirectedEdge& edge : duplicates) sums.add_weight(edge.code % 2 != 0, weights_[edge.code / 2]);
    std::atomic<bool>& has_unmirrored_edge = has_unmirrored_edge_[duplicates.front().relation];
    if (!has_unmirrored_edge && !sums.is_mirrored() && duplicates.front().source != node)
      has_unmirrored_edge = true;
    return sums.compute_total();
  }

  Split merge_splits(std::span<const DirectedEdge> duplicates) const {
    Split split = Split::none;
    for (const DirectedEdge& edge : duplicates) split = std::max(split, dataset_.edge_splits[edge.code / 2]);
    return split;
  }

  // Removes the unused space that merging leaves after each group of kTypedRowGrain rows.
  void compact_columns(const std::vector<int64_t>& indptr, auto&... columns) const {
    const auto compact_column = [&](auto& column) {
      if (column.empty() || indptr.back() == graph_.entry_count()) return;
      for (int64_t row = 0; row < dataset_.node_count; row += kTypedRowGrain) {
        if (indptr[row] == graph_.indptr[row]) continue;
        const int64_t count = indptr[std::min(row + kTypedRowGrain, dataset_.node_count)] - indptr[row];
        std::ranges::copy(column.subspan(graph_.indptr[row], count), column.begin() + indptr[row]);
      }
      column.shrink(indptr.back());
    };
    (compact_column(columns), ...);
  }

  void halve_mirrored_weights() {
    for (InputIndex node = 0; node < dataset_.node_count; ++node) {
      for (int64_t entry = graph_.indptr[node]; entry < graph_.indptr[node + 1]; ++entry) {
        if (!has_unmirrored_edge_[graph_.get_relation(entry)] && graph_.indices[entry] != node)
          graph_.weights[entry] /= 2;
      }
    }
  }

  // The rule of assign_edge_splits(), within each relation that is not of events.
  void exclude_reverses_of_held_out_edges() {
    const auto get_key = [&](const InputIndex& source) {
      const int64_t entry = &source - graph_.indices.data();
      return std::tuple(graph_.get_relation(entry), graph_.times.empty() ? kNoTime : graph_.times[entry],
                        int32_t{source});
    };
    for (InputIndex node = 0; node < dataset_.node_count; ++node) {
      for (int64_t entry = graph_.indptr[node]; entry < graph_.indptr[node + 1]; ++entry) {
        const int32_t relation = graph_.get_relation(entry);
        if (graph_.splits[entry] <= Split::train ||
            graph_.edge_types[graph_.relations[relation].edge_type].is_event)
          continue;
        const std::span<const InputIndex> row = graph_[graph_.indices[entry]];
        const std::tuple key(relation, compute_time(graph_.edge_indices[entry], node), int32_t{node});
        const auto found = std::ranges::lower_bound(row, key, {}, get_key);
        if (found == row.end() || get_key(*found) != key) continue;
        Split& reverse_split = graph_.splits[&*found - graph_.indices.data()];
        if (reverse_split == Split::train) reverse_split = Split::none;
      }
    }
  }

  const Dataset& dataset_;
  TypedAdjacency& graph_;
  // Indexed by edge type.
  std::vector<int16_t> forward_relations_;
  BigArray<InputIndex> sources_;
  BigArray<InputIndex> destinations_;
  BigArray<float> weights_;
  // Indexed by relation.
  std::vector<std::atomic<bool>> has_unmirrored_edge_;
  std::atomic<int64_t> self_loop_count_ = 0;
};

}  // namespace

TypedAdjacency build_typed_adjacency(const Dataset& dataset) {
  require_consistent_sizes(dataset);
  TypedAdjacency graph;
  graph.directed = dataset.directed;
  add_relations(dataset, graph);
  graph.is_simple = dataset.count_node_types() == 1 && graph.relations.size() == 1 &&
                    !graph.edge_types[0].is_event && !dataset.is_temporal();
  if (!graph.is_simple) {
    TypedAdjacencyBuilder(dataset, graph).build();
    return graph;
  }
  static_cast<Adjacency&>(graph) = build_adjacency(dataset.node_count, dataset.edges, dataset.directed);
  if (!dataset.edge_splits.empty())
    graph.splits = assign_edge_splits(graph, dataset.edges, dataset.edge_splits);
  return graph;
}

std::vector<int32_t> compute_out_degrees(const TypedAdjacency& graph, const Dataset& dataset) {
  if (graph.is_simple) return compute_out_degrees(graph);
  std::vector<int32_t> degrees(graph.row_count());
  for (InputIndex node = 0; node < graph.row_count(); ++node) {
    for (int64_t entry = graph.indptr[node]; entry < graph.indptr[node + 1]; ++entry) {
      const InputIndex source = graph.indices[entry];
      // In an undirected graph, counting at the destination gives the same degrees without a cache miss.
      degrees[graph.directed ? source : node] +=
          source != node && graph.is_before_validation(dataset, node, entry);
    }
  }
  return degrees;
}

}  // namespace shardsage
