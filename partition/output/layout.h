// The mapping between input indices and store ids.
#pragma once

#include <shardsage/partition/weighted_graph.h>
#include <shardsage/store/store_writer.h>

#include <algorithm>
#include <cstring>

namespace shardsage {

struct Layout {
  std::vector<int64_t> part_starts;
  // Indexed by NodeId.
  std::vector<InputIndex> input_indices;
  // Indexed by InputIndex.
  std::vector<NodeId> ids;

  Layout(std::vector<int64_t> starts, std::vector<InputIndex> input_indices_by_id);
  // `parts` is indexed by input index. Within a part, nodes are grouped by their type in `manifest`, and
  // otherwise keep their relative position in `order`.
  static Layout from_parts(const Manifest& manifest, std::span<const Part> parts, int part_count,
                           std::span<const Vertex> order);

  // The layout of the nodes with the input indices [first, first + count) alone, renumbered from 0, as one
  // part.
  Layout select_range(int64_t first, int64_t count) const;

  int64_t node_count() const { return std::ssize(input_indices); }
};

// Writes the rows order[0], order[1] and so on of `values`, which has `dimension` elements per row.
template <class T>
void write_permuted_rows(ArrayWriter array, std::span<const InputIndex> order, const std::vector<T>& values,
                         int64_t dimension = 1) {
  array.append<T>(std::ssize(values), [&](int64_t offset, std::span<T> out) {
    for (T& value : out) {
      value = values[order[offset / dimension] * dimension + offset % dimension];
      ++offset;
    }
  });
}

// Writes `values`, which has one element per node in input order, in store order.
template <class T>
void write_node_rows(ArrayWriter array, const Layout& layout, const std::vector<T>& values) {
  write_permuted_rows(array, layout.input_indices, values);
}

// Writes variable-length rows, which are given in input order, in store order.
class RaggedRowWriter {
 public:
  RaggedRowWriter(const Layout& layout, std::span<const int64_t> indptr);

  // The indptr of the rows in store order.
  const std::vector<int64_t>& indptr() const { return store_indptr_; }

  template <class T, class Output>
  void gather_values(std::span<const T> values, int64_t offset, std::span<Output> out) const {
    static_assert(sizeof(T) == sizeof(Output));
    constexpr int64_t kPrefetchDistance = 8;
    int64_t id = std::ranges::upper_bound(store_indptr_, offset) - store_indptr_.begin() - 1;
    for (; !out.empty(); ++id) {
      __builtin_prefetch(values.data() +
                         input_starts_[std::min(id + kPrefetchDistance, std::ssize(input_starts_) - 1)]);
      const int64_t count = std::min(store_indptr_[id + 1] - offset, std::ssize(out));
      std::memcpy(static_cast<void*>(out.data()),
                  values.data() + input_starts_[id] + (offset - store_indptr_[id]), count * sizeof(T));
      out = out.subspan(count);
      offset += count;
    }
  }

  template <class T>
  void write_values(ArrayWriter array, std::span<const T> values) const {
    array.append<T>(std::ssize(values),
                    [&](int64_t offset, std::span<T> out) { gather_values(values, offset, out); });
  }

 private:
  std::vector<int64_t> input_starts_;
  std::vector<int64_t> store_indptr_;
};

}  // namespace shardsage
