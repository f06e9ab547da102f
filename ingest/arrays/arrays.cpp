#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/arrays/row_order.h>
#include <shardsage/ingest/arrays/sparse.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/io/zip.h>

#include <array>
#include <bit>
#include <cmath>

namespace shardsage::ingest {
namespace {

// Small enough that a chunk stays in the CPU cache between reading and validating it.
constexpr int64_t kEdgeChunkSize = 1 << 13;

// Returns an iterator to the first infinite or NaN value, or values.end().
auto find_non_finite(std::span<const float> values) {
  constexpr uint32_t kExponentMask = 0x7f800000;
  uint32_t carries = 0;
#pragma omp simd reduction(| : carries)
  for (size_t i = 0; i < values.size(); ++i) {
    carries |= (std::bit_cast<uint32_t>(values[i]) & kExponentMask) + (1U << 23);
  }
  if (carries >> 31 == 0) return values.end();
  return std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
}

struct EndpointReader {
  NpyArray endpoints;
  int64_t node_count;
  int64_t edge_count;
  // True if the file stores all sources and then all destinations; false if it stores interleaved pairs.
  bool planar;

  void operator()(int64_t begin, const EdgeRange& out) const {
    std::array<int64_t, 2 * kEdgeChunkSize> ids;
    for (int64_t offset = 0; offset < std::ssize(out.sources); offset += kEdgeChunkSize) {
      const int64_t size = std::min(kEdgeChunkSize, std::ssize(out.sources) - offset);
      const int64_t first_edge = begin + offset;
      if (planar) {
        endpoints.read(first_edge, std::span(ids).first(size));
        endpoints.read(edge_count + first_edge, std::span(ids).subspan(size, size));
        narrow_and_validate<1>(ids.data(), out.sources.subspan(offset, size), first_edge);
        narrow_and_validate<1>(ids.data() + size, out.destinations.subspan(offset, size), first_edge);
      } else {
        endpoints.read(2 * first_edge, std::span(ids).first(2 * size));
        narrow_and_validate<2>(ids.data(), out.sources.subspan(offset, size), first_edge);
        narrow_and_validate<2>(ids.data() + 1, out.destinations.subspan(offset, size), first_edge);
      }
    }
  }

  template <int kStride>
  void narrow_and_validate(const int64_t* ids, std::span<InputIndex> out, int64_t first_edge) const {
    const uint64_t max_id = node_count - 1;
    uint64_t sign_bits = 0;
#pragma omp simd reduction(| : sign_bits)
    for (size_t i = 0; i < out.size(); ++i) {
      const uint64_t id = ids[i * kStride];
      sign_bits |= id | (max_id - id);
      out[i] = static_cast<InputIndex>(id);
    }
    if (sign_bits >> 63 == 0) return;
    for (size_t i = 0; i < out.size(); ++i) {
      const int64_t id = ids[i * kStride];
      require(id >= 0 && id < node_count,
              "{}: edge {} has node id {}, but the graph has {} nodes (ids 0 to {})", endpoints.name(),
              first_edge + i, id, node_count, node_count - 1);
    }
  }
};

EdgeRange slice_edge_range(const EdgeRange& range, int64_t begin, int64_t count) {
  return {range.sources.subspan(begin, count), range.destinations.subspan(begin, count),
          range.weights.empty() ? range.weights : range.weights.subspan(begin, count)};
}

}  // namespace

EdgeList make_edge_list(const NpyArray& endpoints, int64_t node_count) {
  const bool has_two_rows = endpoints.row_count() == 2;
  require(endpoints.size() == 0 ||
              (endpoints.shape().size() == 2 && (has_two_rows || endpoints.column_count() == 2)),
          "{} has shape {}; an edge array must have shape (2, E) or (E, 2)", endpoints.name(),
          endpoints.format_shape());
  const int64_t count = endpoints.size() / 2;
  return {.count = count,
          .read = EndpointReader{endpoints, node_count, count, has_two_rows != endpoints.is_fortran_order()}};
}

EdgeList make_edge_list_from_pairs(const NpyArray& endpoints, int64_t node_count) {
  require(endpoints.size() == 0 || endpoints.column_count() == 2,
          "{} has {} columns; an edge list must have 2", endpoints.name(), endpoints.column_count());
  return {.count = endpoints.size() / 2,
          .read = EndpointReader{endpoints, node_count, endpoints.size() / 2, endpoints.is_fortran_order()}};
}

int64_t compute_id_bound(const NpyArray& endpoints) {
  int64_t max_id = -1;
  std::array<int64_t, kEdgeChunkSize> ids;
  for (int64_t begin = 0; begin < endpoints.size(); begin += kEdgeChunkSize) {
    const std::span chunk = std::span(ids).first(std::min(kEdgeChunkSize, endpoints.size() - begin));
    endpoints.read(begin, chunk);
    max_id = std::max(max_id, std::ranges::max(chunk));
  }
  return std::min(max_id, std::numeric_limits<int64_t>::max() - 1) + 1;
}

EdgeList attach_edge_weights(EdgeList edges, const NpyArray& weights) {
  require(weights.size() == edges.count && (weights.row_count() == 1 || weights.column_count() == 1),
          "{} has shape {}, but there are {} edges", weights.name(), weights.format_shape(), edges.count);
  edges.weighted = true;
  edges.read = [weights, read_endpoints = std::move(edges.read)](int64_t begin, const EdgeRange& out) {
    read_endpoints(begin, {out.sources, out.destinations});
    weights.read(begin, out.weights);
    for (size_t i = 0; i < out.weights.size(); ++i) {
      require(std::isfinite(out.weights[i]), "{}: the weight of edge {} is {}", weights.name(), begin + i,
              out.weights[i]);
    }
  };
  return edges;
}

EdgeList concatenate_edge_lists(std::vector<EdgeList> lists) {
  EdgeList result;
  for (const EdgeList& list : lists) {
    result.count += list.count;
    result.weighted |= list.weighted;
  }
  result.read = [lists = std::move(lists)](int64_t begin, const EdgeRange& out) {
    int64_t list_begin = 0;
    for (const EdgeList& list : lists) {
      const int64_t overlap_begin = std::max(begin, list_begin);
      const int64_t overlap_end = std::min(begin + std::ssize(out.sources), list_begin + list.count);
      if (overlap_begin < overlap_end) {
        const EdgeRange chunk = slice_edge_range(out, overlap_begin - begin, overlap_end - overlap_begin);
        list.read(overlap_begin - list_begin, chunk);
        if (!list.weighted) std::ranges::fill(chunk.weights, 1.0F);
      }
      list_begin += list.count;
    }
  };
  return result;
}

void for_each_edge_range(const EdgeList& edges, const std::function<void(int64_t, const EdgeRange&)>& visit) {
  std::vector<InputIndex> sources(kEdgeChunkSize);
  std::vector<InputIndex> destinations(kEdgeChunkSize);
  for (int64_t begin = 0; begin < edges.count; begin += kEdgeChunkSize) {
    const EdgeRange range =
        slice_edge_range({sources, destinations}, 0, std::min(kEdgeChunkSize, edges.count - begin));
    edges.read(begin, range);
    visit(begin, range);
  }
}

FeatureMatrix make_dense_features(const NpyArray& array) {
  require(!array.shape().empty() && !array.is_text(), "{} is not a numeric matrix", array.name());
  check_node_count(array.name(), array.row_count(), array.size());
  check_feature_count(array.name(), array.column_count());
  const auto read = [array](int64_t begin, std::span<float> out) {
    array.read_rows(begin, out);
    const std::span<const float> values = out;
    const int64_t position = find_non_finite(values) - values.begin();
    if (position == std::ssize(values)) return;
    fail("{}: row {}, column {} is {}; features must be finite", array.name(),
         begin + position / array.column_count(), position % array.column_count(), values[position]);
  };
  return {array.name(), array.row_count(), {.dimension = array.column_count(), .read_dense = read}};
}

FeatureMatrix read_feature_matrix(const ByteSource& source) {
  if (!read_prefix(source, 2).starts_with("PK")) {
    FeatureMatrix matrix = make_dense_features(NpyArray(source));
    matrix.row_order_trailer = read_row_order_trailer(source);
    return matrix;
  }
  const InputDirectory npz = open_zip(source);
  // An archive with a single member is a dense array written by numpy.savez.
  if (npz.list_paths().size() == 1) return make_dense_features(NpyArray(npz.open_file(npz.list_paths()[0])));
  const CooMatrix entries = read_scipy_matrix(npz);
  return {source.name, entries.row_count, make_sparse_features(entries)};
}

}  // namespace shardsage::ingest
