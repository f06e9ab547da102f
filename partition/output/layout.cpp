#include <shardsage/base/groups.h>
#include <shardsage/base/parallel.h>
#include <shardsage/partition/output/layout.h>

namespace shardsage {

constexpr int64_t kLayoutGrain = 1 << 16;

Layout::Layout(std::vector<int64_t> starts, std::vector<InputIndex> input_indices_by_id)
    : part_starts(std::move(starts)),
      input_indices(std::move(input_indices_by_id)),
      ids(input_indices.size()) {
  parallel_for(node_count(), kLayoutGrain, [&](int64_t begin, int64_t end) {
    for (int64_t id = begin; id < end; ++id) ids[input_indices[id]] = id;
  });
}

Layout Layout::from_parts(const Manifest& manifest, std::span<const Part> parts, int part_count,
                          std::span<const Vertex> order) {
  const int64_t type_count = std::ssize(manifest.node_types);
  Groups<InputIndex> groups =
      group_by_key<InputIndex>(std::ssize(order), part_count * type_count, [&](int64_t i) {
        return parts[order[i]] * type_count +
               (type_count == 1 ? 0 : manifest.find_input_index_type(order[i]));
      });
  for (InputIndex& member : groups.indices) member = order[member];
  std::vector<int64_t> starts(part_count + 1);
  for (Part part = 0; part <= part_count; ++part) starts[part] = groups.indptr[part * type_count];
  return {std::move(starts), std::move(groups.indices)};
}

Layout Layout::select_range(int64_t first, int64_t count) const {
  std::vector<InputIndex> selected;
  selected.reserve(count);
  for (const InputIndex node : input_indices) {
    if (node >= first && node < first + count) selected.emplace_back(node - first);
  }
  return {{0, count}, std::move(selected)};
}

RaggedRowWriter::RaggedRowWriter(const Layout& layout, std::span<const int64_t> indptr)
    : input_starts_(layout.node_count()), store_indptr_(layout.node_count() + 1) {
  parallel_for(layout.node_count(), kLayoutGrain, [&](int64_t begin, int64_t end) {
    for (int64_t id = begin; id < end; ++id) {
      input_starts_[id] = indptr[layout.input_indices[id]];
      store_indptr_[id + 1] = indptr[layout.input_indices[id] + 1] - input_starts_[id];
    }
  });
  std::partial_sum(store_indptr_.begin(), store_indptr_.end(), store_indptr_.begin());
}

}  // namespace shardsage
