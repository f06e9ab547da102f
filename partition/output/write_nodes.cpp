#include <shardsage/base/error.h>
#include <shardsage/base/groups.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/partition/output/array_hash.h>
#include <shardsage/partition/output/write_arrays.h>

#include <unordered_map>

namespace shardsage {
namespace {

// The next two take rows in input order, and write the rows order[0], order[1] and so on.
void write_splits(ArrayWriter split_array, ArrayWriter position_array, std::span<const InputIndex> order,
                  const std::vector<Split>& splits) {
  std::array<int32_t, 4> counts{};
  std::vector<int32_t> positions(splits.size());
  for (size_t row = 0; row < splits.size(); ++row) positions[row] = counts[static_cast<int>(splits[row])]++;
  write_permuted_rows(split_array, order, splits);
  write_permuted_rows(position_array, order, positions);
}

void write_labels(StoreWriter& store, std::string_view array, std::span<const InputIndex> order,
                  const Labels& labels) {
  if (labels.kind == LabelKind::classes) {
    write_permuted_rows(store.create_array(array), order, labels.classes);
  } else if (labels.kind != LabelKind::none) {
    write_permuted_rows(store.create_array(array), order, labels.values, std::ssize(labels.names));
  }
}

// A node with a time is identified by that time and its position among its type's nodes of that time, since
// its id may be a row number. Any other node is identified by its id.
std::vector<int32_t> compute_node_keys(const Manifest& manifest, const Dataset& dataset) {
  std::vector<int32_t> keys(dataset.node_count);
  parallel_tasks(std::ssize(manifest.node_types), [&](int64_t index) {
    const NodeTypeInfo& type = manifest.node_types[index];
    const RandomKey type_key(compute_checksum(type.name));
    std::unordered_map<Time, int32_t> counts_by_time;
    for (InputIndex node = type.first_input_index; node < type.first_input_index + type.node_count; ++node) {
      const Time time = dataset.node_times.empty() ? kNoTime : dataset.node_times[node];
      const uint64_t identity = time == kNoTime
                                    ? compute_checksum(format_original_id(manifest, dataset.names, node))
                                    : counts_by_time[time]++;
      keys[node] = static_cast<int32_t>(type_key.derive(time).derive(identity).bits() >> 33);
    }
  });
  return keys;
}

std::vector<int64_t> find_type_starts(const Manifest& manifest, const Layout& layout) {
  std::vector<int64_t> starts;
  const auto begin = layout.input_indices.begin();
  for (size_t part = 0; part + 1 < layout.part_starts.size(); ++part) {
    for (const NodeTypeInfo& type : manifest.node_types) {
      starts.push_back(std::partition_point(begin + layout.part_starts[part],
                                            begin + layout.part_starts[part + 1],
                                            [&](InputIndex node) { return node < type.first_input_index; }) -
                       begin);
    }
  }
  starts.push_back(layout.node_count());
  return starts;
}

}  // namespace

uint64_t write_nodes(StoreWriter& store, const Layout& layout, const Dataset& dataset) {
  Manifest& manifest = store.manifest();
  manifest.part_starts = layout.part_starts;
  manifest.type_starts = find_type_starts(manifest, layout);
  store.create_array(arrays::kInputIndices).append(layout.input_indices);
  write_splits(store.create_array(arrays::kSplits), store.create_array(arrays::kSplitPositions),
               layout.input_indices, dataset.splits);
  write_labels(store, arrays::kLabels, layout.input_indices, dataset.labels);
  if (!dataset.names.empty()) {
    store.create_array(arrays::kNameOffsets).append(dataset.names.indptr);
    store.create_array(arrays::kNames).append(dataset.names.bytes);
  }
  const uint64_t hash = hash_arrays(dataset.labels.classes, dataset.labels.values, dataset.splits);
  if (!dataset.is_temporal()) return hash;
  if (!dataset.node_times.empty())
    write_node_rows(store.create_array(arrays::kNodeTimes), layout, dataset.node_times);
  const std::vector<int32_t> keys = compute_node_keys(manifest, dataset);
  write_node_rows(store.create_array(arrays::kNodeKeys), layout, keys);
  return hash + hash_arrays(dataset.node_times, keys);
}

uint64_t write_targets(StoreWriter& store, const Layout& layout, const Targets& targets) {
  if (targets.nodes.empty()) return 0;
  const Groups<InputIndex> by_node =
      group_by_key<InputIndex>(std::ssize(targets.nodes), layout.node_count(),
                               [&](int64_t target) { return layout.ids.at(targets.nodes[target]); });
  store.create_array(arrays::kTargetIndptr).append(by_node.indptr);
  store.create_array(arrays::kTargetIndices).append(by_node.indices);
  if (!targets.times.empty())
    write_permuted_rows(store.create_array(arrays::kTargetTimes), by_node.indices, targets.times);
  write_labels(store, arrays::kTargetLabels, by_node.indices, targets.labels);
  write_splits(store.create_array(arrays::kTargetSplits), store.create_array(arrays::kTargetSplitPositions),
               by_node.indices, targets.splits);
  return hash_arrays(targets.nodes, targets.times, targets.labels.classes, targets.labels.values,
                     targets.splits);
}

}  // namespace shardsage
