#include <metis.h>
#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/partition/initial/metis_partition.h>

#include <csignal>
#include <mutex>
#include <thread>

namespace shardsage {
namespace {

// METIS prints warnings to standard output when one side of a bisection is empty. That happens only if a part
// has very few vertices, so vertex weights are clamped to 1 / kMinVerticesPerPart of the mean part weight.
constexpr int64_t kMinVerticesPerPart = 4;
constexpr int64_t kMaxTotalVertexWeight = 1 << 28;

struct MetisGraph {
  std::vector<idx_t> indptr = {0};
  std::vector<idx_t> indices;
  std::vector<idx_t> edge_weights;

  explicit MetisGraph(const WeightedGraph& graph) {
    for (Vertex vertex = 0; vertex < graph.row_count(); ++vertex) {
      for (int64_t edge = graph.indptr[vertex]; edge < graph.indptr[vertex + 1]; ++edge) {
        if (graph.indices[edge] == vertex) continue;
        indices.push_back(graph.indices[edge]);
        edge_weights.push_back(graph.edge_weight(edge));
      }
      indptr.push_back(std::ssize(indices));
    }
  }
};

// METIS's `vwgt`: a row for each vertex, without the constraints whose total is too small to divide among the
// parts.
std::vector<idx_t> make_metis_vertex_weights(const WeightedGraph& graph, const MetisOptions& options) {
  const VertexWeight total = graph.sum_vertex_weights();
  std::vector<idx_t> vertex_weights;
  for (Vertex vertex = 0; vertex < graph.row_count(); ++vertex) {
    for (int constraint = 0; constraint < options.constraint_count; ++constraint) {
      const int64_t max_weight = total[constraint] / (kMinVerticesPerPart * options.part_count);
      if (max_weight == 0) continue;
      vertex_weights.push_back(ceil_div(std::min(graph.vertex_weights[vertex][constraint], max_weight),
                                        ceil_div(total[constraint], kMaxTotalVertexWeight)));
    }
  }
  return vertex_weights;
}

BigArray<Part> assign_contiguous_ranges(int64_t vertex_count, int part_count) {
  BigArray<Part> parts(vertex_count);
  for (int64_t vertex = 0; vertex < vertex_count; ++vertex)
    parts[vertex] = vertex * part_count / vertex_count;
  return parts;
}

}  // namespace

BigArray<Part> partition_with_metis(const WeightedGraph& graph, const MetisOptions& options) {
  MetisGraph input(graph);
  if (input.indices.empty() || graph.row_count() < kMinVerticesPerPart * options.part_count) {
    return assign_contiguous_ranges(graph.row_count(), options.part_count);
  }
  std::vector<idx_t> vertex_weights = make_metis_vertex_weights(graph, options);
  std::array<idx_t, METIS_NOPTIONS> metis_options{};
  METIS_SetDefaultOptions(metis_options.data());
  metis_options[METIS_OPTION_SEED] = options.seed;
  idx_t vertex_count = graph.row_count();
  idx_t constraint_count = std::ssize(vertex_weights) / vertex_count;
  idx_t part_count = options.part_count;
  idx_t edge_cut = 0;
  std::vector<idx_t> metis_parts(vertex_count);

  // METIS keeps its random state in globals.
  static std::mutex metis_mutex;
  const std::scoped_lock lock(metis_mutex);
  const int status =
      METIS_PartGraphKway(&vertex_count, &constraint_count, input.indptr.data(), input.indices.data(),
                          vertex_weights.data(), nullptr, input.edge_weights.data(), &part_count, nullptr,
                          nullptr, metis_options.data(), &edge_cut, metis_parts.data());
  // METIS catches SIGTERM while it runs and returns METIS_ERROR, so the signal is raised again.
  if (status == METIS_ERROR) {
    std::raise(SIGTERM);
    // A signal handler may terminate the process from another thread.
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  require(status == METIS_OK, "METIS {} on a graph of {} vertices and {} directed edges",
          status == METIS_ERROR_MEMORY ? "ran out of memory" : "failed", vertex_count, input.indices.size());
  BigArray<Part> parts(vertex_count);
  std::ranges::copy(metis_parts, parts.begin());
  return parts;
}

}  // namespace shardsage
