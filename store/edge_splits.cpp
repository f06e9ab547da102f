#include <shardsage/store/edge_splits.h>

#include <algorithm>

namespace shardsage {
namespace {

// Calls visit(source, destination, split) for each edge of the input list.
void for_each_edge(const EdgeList& edges, std::span<const Split> splits, const auto& visit) {
  constexpr int64_t kEdgesPerRead = 1 << 15;
  std::vector<InputIndex> sources(kEdgesPerRead);
  std::vector<InputIndex> destinations(kEdgesPerRead);
  for (int64_t begin = 0; begin < edges.count; begin += kEdgesPerRead) {
    const size_t count = std::min(kEdgesPerRead, edges.count - begin);
    edges.read(begin, {{sources.data(), count}, {destinations.data(), count}});
    for (size_t i = 0; i < count; ++i) visit(sources[i], destinations[i], splits[begin + i]);
  }
}

}  // namespace

BigArray<Split> assign_edge_splits(const Adjacency& graph, const EdgeList& edges,
                                   std::span<const Split> splits) {
  BigArray<Split> edge_splits(graph.entry_count());
  const auto find_split = [&](InputIndex source, InputIndex destination) -> Split* {
    const std::span<const InputIndex> row = graph[destination];
    const auto found = std::ranges::lower_bound(row, source);
    if (found == row.end() || *found != source) return nullptr;
    return &edge_splits[graph.indptr[destination] + (found - row.begin())];
  };
  for_each_edge(edges, splits, [&](InputIndex source, InputIndex destination, Split split) {
    Split& forward = *find_split(source, destination);
    forward = std::max(forward, split);
    if (!graph.directed) *find_split(destination, source) = forward;
  });
  if (!graph.directed) return edge_splits;
  for_each_edge(edges, splits, [&](InputIndex source, InputIndex destination, Split split) {
    Split* reverse = split > Split::train ? find_split(destination, source) : nullptr;
    if (reverse != nullptr && *reverse == Split::train) *reverse = Split::none;
  });
  return edge_splits;
}

}  // namespace shardsage
