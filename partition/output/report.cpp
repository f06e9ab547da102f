#include <shardsage/base/error.h>
#include <shardsage/partition/assignment.h>
#include <shardsage/partition/output/report.h>

namespace shardsage {
namespace {

std::vector<std::string> list_constraint_names(const Manifest& manifest) {
  std::vector<std::string> names = {
      "nodes", "edges", manifest.targets.count_all() > 0 ? "training examples" : "training nodes"};
  if (manifest.node_types.size() == 1) return names;
  for (const NodeTypeInfo& type : manifest.node_types) names.push_back(type.name + " nodes");
  return names;
}

int64_t count_training_targets(const Store& store, int64_t begin_id, int64_t end_id) {
  if (store.manifest().targets.count_all() == 0) return 0;
  const int64_t begin = store.read<int64_t>(arrays::kTargetIndptr, begin_id, 1)[0];
  const int64_t end = store.read<int64_t>(arrays::kTargetIndptr, end_id, 1)[0];
  return std::ranges::count(store.read<Split>(arrays::kTargetSplits, begin, end - begin), Split::train);
}

}  // namespace

std::vector<VertexWeight> compute_part_weights(const Store& store) {
  const Manifest& manifest = store.manifest();
  const auto indptr = store.read_all<int64_t>(arrays::kIndptr);
  const auto splits = store.read_all<Split>(arrays::kSplits);
  const size_t type_count = manifest.node_types.size();
  std::vector<VertexWeight> part_weights(manifest.part_count());
  for (size_t part = 0; part < part_weights.size(); ++part) {
    const int64_t begin = manifest.part_starts[part];
    const int64_t end = manifest.part_starts[part + 1];
    part_weights[part] = {end - begin, indptr[end] - indptr[begin],
                          std::count(splits.begin() + begin, splits.begin() + end, Split::train) +
                              count_training_targets(store, begin, end)};
    for (size_t range = part * type_count; type_count > 1 && range < (part + 1) * type_count; ++range)
      part_weights[part].push_back(manifest.type_starts[range + 1] - manifest.type_starts[range]);
  }
  return part_weights;
}

std::vector<std::string> describe_parts(const Store& store) {
  const Manifest& manifest = store.manifest();
  std::vector<std::string> lines = {fmt::format(
      "{} part{}, cut {:.2f}% ({} of {} edges)", manifest.part_count(), manifest.part_count() == 1 ? "" : "s",
      manifest.compute_cut_percent(), manifest.cut_edge_count, manifest.edge_count)};
  if (manifest.part_count() == 1) return lines;
  const std::vector<VertexWeight> part_weights = compute_part_weights(store);
  const std::vector<std::string> names = list_constraint_names(manifest);
  VertexWeight total(names.size());
  for (const VertexWeight& weight : part_weights) add_weight(total, weight);
  const WeightBounds bounds = WeightBounds::from_imbalance(total, manifest.part_count(), kMaxImbalance);
  std::vector<std::string> violations;
  for (int constraint = 0; constraint < std::ssize(names); ++constraint) {
    if (total[constraint] == 0) continue;
    const auto [min_part, max_part] =
        std::ranges::minmax(part_weights, {}, [&](const VertexWeight& weight) { return weight[constraint]; });
    const int64_t min_weight = min_part[constraint];
    const int64_t max_weight = max_part[constraint];
    const double mean = static_cast<double>(total[constraint]) / manifest.part_count();
    lines.push_back(fmt::format("balance of {}: {} to {} a part, {:+.1f}% to {:+.1f}% from the mean",
                                names[constraint], min_weight, max_weight, 100 * (min_weight / mean - 1),
                                100 * (max_weight / mean - 1)));
    if (std::max(mean - min_weight, max_weight - mean) <= kMaxImbalance * mean) continue;
    const bool is_rounding_limited =
        min_weight >= bounds.lower[constraint] && max_weight <= bounds.upper[constraint];
    violations.push_back(
        fmt::format("missed: {} are not within {:g}% of the mean{}", names[constraint], 100 * kMaxImbalance,
                    is_rounding_limited ? ", as there are too few to share more evenly" : ""));
  }
  lines.insert(lines.end(), violations.begin(), violations.end());
  return lines;
}

}  // namespace shardsage
