// The METIS graph format: after the header line, line i lists the neighbors of node i. Ids are one-based.
#include <shardsage/base/random.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/edge_spool.h>
#include <shardsage/ingest/tables/id_table.h>
#include <shardsage/io/table.h>
#include <shardsage/io/text.h>

#include <algorithm>
#include <bit>
#include <tuple>

namespace shardsage::ingest {
namespace {

struct MetisHeader {
  int64_t node_count = 0;
  int64_t edge_count = 0;
  bool has_edge_weights = false;
  // The number of values (node size and node weights) that precede the neighbors on each line.
  int64_t node_value_count = 0;
};

MetisHeader read_metis_header(NumericLineReader& lines) {
  MetisHeader header;
  header.node_count =
      lines.read_integer("the number of nodes", 0, std::min(kMaxNodes, 2 * lines.max_token_count()));
  header.edge_count = lines.read_integer("the number of edges", 0, lines.max_token_count());
  const int64_t format = lines.is_at_line_end() ? 0 : lines.read_integer("the format", 0, 111);
  require(format % 10 <= 1 && format / 10 % 10 <= 1, "{}: the format {} is not three digits of 0 or 1",
          lines.format_location(), format);
  const int64_t node_weight_count =
      lines.is_at_line_end() ? 1 : lines.read_integer("the number of weights per node", 0, kMaxColumns);
  header.has_edge_weights = format % 10 == 1;
  header.node_value_count = format / 100 + format / 10 % 10 * std::max<int64_t>(node_weight_count, 1);
  return header;
}

// Changes sign when the edge is reversed, so its sum over a symmetric graph is zero.
uint64_t compute_antisymmetric_hash(InputIndex source, InputIndex destination, float weight) {
  const RandomKey key(std::bit_cast<uint32_t>(weight));
  return key.derive(source).derive(destination).bits() - key.derive(destination).derive(source).bits();
}

// Fails with the first edge that is listed a different number of times than its reverse.
void report_asymmetric_edge(const std::string& name, const EdgeList& edges) {
  std::vector<InputIndex> sources(edges.count);
  std::vector<InputIndex> destinations(edges.count);
  std::vector<float> weights(edges.count);
  edges.read(0, {sources, destinations, edges.weighted ? std::span(weights) : std::span<float>()});
  std::vector<std::tuple<int32_t, int32_t, float>> sorted(edges.count);
  for (int64_t i = 0; i < edges.count; ++i) sorted[i] = {sources[i], destinations[i], weights[i]};
  std::ranges::sort(sorted);
  for (const auto& edge : sorted) {
    const auto [node, neighbor, weight] = edge;
    require(std::ranges::equal_range(sorted, edge).size() <=
                std::ranges::equal_range(sorted, std::tuple(neighbor, node, weight)).size(),
            "{} is not symmetric: node {} lists the neighbor {}, which does not list it{}", name, node + 1,
            neighbor + 1, edges.weighted ? " with the same weight" : "");
  }
}

}  // namespace

Dataset read_metis(const ByteSource& source) {
  NumericLineReader lines(source);
  require(lines.next_nonempty_line(), "{} has no header line", source.name);
  const MetisHeader header = read_metis_header(lines);
  check_node_count(source.name, header.node_count, header.edge_count);
  EdgeSpool spool;
  int64_t self_loop_count = 0;
  uint64_t asymmetry_hash = 0;
  for (InputIndex node = 0; node < header.node_count; ++node) {
    // If the last node is isolated, its empty line is often stripped from the file, so it is optional.
    require(lines.next_line() || node + 1 == header.node_count,
            "{} is truncated: it has lines for {} of its {} nodes", source.name, node, header.node_count);
    for (int64_t i = 0; i < header.node_value_count; ++i) lines.read_float("the node's weight");
    while (!lines.is_at_line_end()) {
      const auto neighbor =
          static_cast<InputIndex>(lines.read_integer("a neighbor", 1, header.node_count) - 1);
      const std::optional<float> weight =
          header.has_edge_weights ? std::optional(lines.read_float("an edge's weight")) : std::nullopt;
      spool.add(node, neighbor, weight);
      asymmetry_hash += compute_antisymmetric_hash(node, neighbor, weight.value_or(0));
      self_loop_count += int{neighbor == node};
    }
  }
  if (lines.next_nonempty_line())
    fail("{} exceeds the {} nodes that the file declares", lines.format_location(), header.node_count);
  // Writers disagree on whether a self-loop is listed once or twice.
  require(spool.edge_count() == 2 * header.edge_count ||
              spool.edge_count() + self_loop_count == 2 * header.edge_count,
          "{} declares {} edges, each of which must be listed at both endpoints, but lists {} neighbors",
          source.name, header.edge_count, spool.edge_count());
  Dataset dataset{.node_count = header.node_count,
                  .edges = spool.finish(source.name, header.node_count),
                  .names = make_sequential_ids(1, header.node_count)};
  if (asymmetry_hash != 0) report_asymmetric_edge(source.name, dataset.edges);
  add_note(dataset, "edges: {} in {}, each listed at both endpoints (METIS graph, one-based ids{})",
           header.edge_count, source.name, header.has_edge_weights ? ", weighted" : "");
  if (header.node_value_count > 0)
    add_note(dataset, "ignored: the nodes' sizes and weights in {}", source.name);
  return dataset;
}

}  // namespace shardsage::ingest
