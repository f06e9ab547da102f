#include <shardsage/base/parallel.h>
#include <shardsage/store/graph_description.h>
#include <shardsage/store/statistics.h>

#include <atomic>
#include <cmath>
#include <numeric>

namespace shardsage {
namespace {

constexpr int64_t kNodeGrain = 1 << 12;

Statistics::Degrees compute_degree_statistics(const Adjacency& graph) {
  if (graph.row_count() == 0) return {};
  std::vector<int32_t> degrees(graph.row_count());
  parallel_for(graph.row_count(), kNodeGrain, [&](int64_t begin, int64_t end) {
    for (InputIndex node = begin; node < end; ++node) {
      degrees[node] =
          graph.degree(node) - (graph.self_loop_count > 0 ? std::ranges::count(graph[node], node) : 0);
    }
  });
  const auto compute_percentile = [&](int percent) {
    const auto rank = degrees.begin() + (graph.row_count() - 1) * percent / 100;
    std::ranges::nth_element(degrees, rank);
    return *rank;
  };
  return {.min = compute_percentile(0),
          .median = compute_percentile(50),
          .percentile_99 = compute_percentile(99),
          .max = compute_percentile(100),
          .mean = static_cast<double>(graph.entry_count() - graph.self_loop_count) / graph.row_count()};
}

// Union-find by size, with path halving.
void count_components(const Adjacency& graph, Statistics& statistics) {
  // A root stores the negated size of its component.
  std::vector<int32_t> parents(graph.row_count(), -1);
  const auto find_root = [&](int32_t node) {
    while (parents[node] >= 0) {
      if (parents[parents[node]] >= 0) parents[node] = parents[parents[node]];
      node = parents[node];
    }
    return node;
  };
  for (InputIndex node = 0; node < graph.row_count(); ++node) {
    int32_t root = find_root(node);
    for (const InputIndex neighbor : graph[node]) {
      int32_t neighbor_root = find_root(neighbor);
      if (neighbor_root == root) continue;
      if (parents[neighbor_root] < parents[root]) std::swap(root, neighbor_root);
      parents[root] += std::exchange(parents[neighbor_root], root);
    }
  }
  for (const int32_t parent : parents) {
    statistics.component_count += parent < 0;
    statistics.isolated_node_count += parent == -1;
    statistics.largest_component_size = std::max<int64_t>(statistics.largest_component_size, -parent);
  }
}

// Among directed edges between two labeled nodes, the fraction for which labels_match(node, neighbor) is
// true. Calls record_degree(node, degree), from any thread, with each labeled node's number of such edges.
std::optional<double> compute_homophily(const Adjacency& graph, const auto& is_labeled,
                                        const auto& labels_match, const auto& record_degree) {
  std::atomic<int64_t> edge_count = 0;
  std::atomic<int64_t> match_count = 0;
  parallel_for(graph.row_count(), kNodeGrain, [&](int64_t begin, int64_t end) {
    int64_t chunk_edge_count = 0;
    int64_t chunk_match_count = 0;
    for (InputIndex node = begin; node < end; ++node) {
      if (!is_labeled(node)) continue;
      int64_t degree = 0;
      for (const InputIndex neighbor : graph[node]) {
        if (neighbor == node || !is_labeled(neighbor)) continue;
        ++degree;
        chunk_match_count += labels_match(node, neighbor);
      }
      record_degree(node, degree);
      chunk_edge_count += degree;
    }
    edge_count += chunk_edge_count;
    match_count += chunk_match_count;
  });
  if (edge_count == 0) return std::nullopt;
  return static_cast<double>(match_count) / edge_count;
}

void add_class_statistics(const Adjacency& graph, const Labels& labels, Statistics& statistics) {
  const std::vector<int32_t>& classes = labels.classes;
  statistics.label_counts.resize(labels.names.size());
  for (const int32_t label : classes) {
    if (label < 0) continue;
    ++statistics.labeled_node_count;
    ++statistics.label_counts[label];
  }
  std::vector<std::atomic<int64_t>> endpoint_counts(labels.names.size());
  statistics.homophily = compute_homophily(
      graph, [&](InputIndex node) { return classes[node] >= 0; },
      [&](InputIndex a, InputIndex b) { return classes[a] == classes[b]; },
      [&](InputIndex node, int64_t degree) { endpoint_counts[classes[node]] += degree; });
  if (!statistics.homophily) return;
  const double endpoint_total = std::accumulate(endpoint_counts.begin(), endpoint_counts.end(), 0.0);
  statistics.expected_random_homophily = 0;
  for (const int64_t count : endpoint_counts)
    *statistics.expected_random_homophily += (count / endpoint_total) * (count / endpoint_total);
}

void add_label_value_statistics(const Adjacency& graph, const Labels& labels, Statistics& statistics) {
  const int64_t label_count = std::ssize(labels.names);
  const bool multilabel = labels.kind == LabelKind::multilabel;
  const int64_t words_per_node = multilabel ? ceil_div(label_count, 64) : 0;
  std::vector<uint64_t> label_bits(graph.row_count() * words_per_node);
  std::vector<bool> has_label(graph.row_count());
  if (multilabel) statistics.label_counts.resize(label_count);
  for (int64_t node = 0; node < graph.row_count(); ++node) {
    for (int64_t label = 0; label < label_count; ++label) {
      const float value = labels.values[node * label_count + label];
      if (!std::isnan(value)) has_label[node] = true;
      if (multilabel && value > 0) {
        ++statistics.label_counts[label];
        label_bits[node * words_per_node + label / 64] |= uint64_t{1} << (label % 64);
      }
    }
    statistics.labeled_node_count += has_label[node];
  }
  if (!multilabel) return;
  const auto have_common_label = [&](InputIndex a, InputIndex b) {
    uint64_t common = 0;
    for (int64_t word = 0; word < words_per_node; ++word)
      common |= label_bits[a * words_per_node + word] & label_bits[b * words_per_node + word];
    return common != 0;
  };
  statistics.homophily = compute_homophily(
      graph, [&](InputIndex node) -> bool { return has_label[node]; }, have_common_label,
      [](InputIndex, int64_t) {});
}

// `graph` and `labels` may use any node order, provided that it is the same for both.
Statistics compute_graph_statistics(const Manifest& description, const Adjacency& graph,
                                    const Labels& labels) {
  Statistics statistics{.degrees = compute_degree_statistics(graph), .description = description};
  count_components(graph, statistics);
  if (labels.kind == LabelKind::classes) {
    add_class_statistics(graph, labels, statistics);
  } else if (labels.kind != LabelKind::none) {
    add_label_value_statistics(graph, labels, statistics);
  }
  return statistics;
}

}  // namespace

Statistics compute_statistics(const Dataset& dataset) {
  const TypedAdjacency graph = build_typed_adjacency(dataset);
  Manifest description;
  describe_graph(dataset, graph, description);
  return compute_graph_statistics(description, graph, dataset.labels);
}

Statistics compute_statistics(const Store& store) {
  const Manifest& manifest = store.manifest();
  // The statistics do not depend on the node order, so store ids stand in for input indices.
  const Adjacency graph{
      {store.read_all<int64_t>(arrays::kIndptr), BigArray<InputIndex>(manifest.directed_edge_count)},
      /*weights=*/{},
      manifest.directed,
      manifest.self_loop_count};
  store.read_bytes(arrays::kNeighbors, 0, std::as_writable_bytes(graph.indices));
  return compute_graph_statistics(manifest, graph, store.read_labels());
}

}  // namespace shardsage
