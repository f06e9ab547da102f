#include <c10/util/Half.h>
#include <shardsage/base/error.h>
#include <shardsage/base/groups.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/partition/output/array_hash.h>
#include <shardsage/partition/output/write_arrays.h>

#include <atomic>
#include <cmath>
#include <functional>
#include <optional>

namespace shardsage {
namespace {

// Names the node of a feature row in error messages.
using NodeDescriber = std::function<std::string(int64_t row)>;

// Permutes dense rows into store order through a buffer (the window) of bounded size. A window's rows are
// read in input order, and nearby rows are coalesced into one read, so the input is read sequentially
// wherever that is cheaper than random access.
template <class T>
class DenseFeatureWriter {
 public:
  DenseFeatureWriter(const Layout& layout, const Features& features, NodeDescriber describe_node)
      : layout_(layout),
        features_(features),
        describe_node_(std::move(describe_node)),
        dimension_(features.dimension) {}

  uint64_t write(ArrayWriter array) {
    const int64_t node_count = layout_.node_count();
    if (node_count == 0) return 0;
    const int64_t max_window_bytes =
        std::ranges::is_sorted(layout_.input_indices) ? kStreamingBytes : kWindowBytes;
    const int64_t rows_per_window =
        ceil_div(node_count, ceil_div(node_count * dimension_ * sizeof(T), max_window_bytes));
    const Groups<InputIndex> windows = group_by_key<InputIndex>(
        node_count, ceil_div(node_count, rows_per_window),
        [&](int64_t input_index) { return layout_.ids[input_index] / rows_per_window; });
    window_ = BigArray<T>(rows_per_window * dimension_);
    for (int64_t window = 0; window < windows.row_count(); ++window) {
      const std::span<const InputIndex> input_indices = windows[window];
      parallel_for(std::ssize(input_indices), ceil_div(4 * kValuesPerRead, dimension_),
                   [&](int64_t begin, int64_t end) {
                     load_rows(input_indices.subspan(begin, end - begin), window * rows_per_window);
                   });
      array.append(window_.first(input_indices.size() * dimension_));
    }
    return hash_;
  }

 private:
  static constexpr int64_t kWindowBytes = 512 << 20;
  static constexpr int64_t kStreamingBytes = 8 << 20;
  static constexpr int64_t kValuesPerRead = 1 << 15;
  // Reading this many unused values costs about as much as issuing another read.
  static constexpr int64_t kMaxSkippedValues = 1 << 11;

  void load_rows(std::span<const InputIndex> input_indices, int64_t first_id) {
    std::vector<float> values(std::max(kValuesPerRead, dimension_));
    uint64_t hash = 0;
    while (!input_indices.empty()) {
      const std::span<const InputIndex> segment = input_indices.first(compute_segment_length(input_indices));
      features_.read_dense(segment[0],
                           std::span(values).first((segment.back() - segment[0] + 1) * dimension_));
      for (const InputIndex input_index : segment) {
        const std::span<const float> row(&values[(input_index - segment[0]) * dimension_], dimension_);
        const std::span<T> out =
            window_.subspan((layout_.ids[input_index] - first_id) * dimension_, dimension_);
        std::ranges::copy(row, out.begin());
        if constexpr (std::is_same_v<T, c10::Half>) {
          require_float16_range(row, input_index);
          hash += RandomKey(compute_checksum(out)).derive(input_index).bits();
        } else {
          hash += RandomKey(compute_checksum(row)).derive(input_index).bits();
        }
      }
      input_indices = input_indices.subspan(segment.size());
    }
    hash_ += hash;
  }

  size_t compute_segment_length(std::span<const InputIndex> input_indices) const {
    size_t length = 1;
    while (length < input_indices.size() &&
           (input_indices[length] - input_indices[length - 1] - 1) * dimension_ <= kMaxSkippedValues &&
           (input_indices[length] - input_indices[0] + 1) * dimension_ <= kValuesPerRead) {
      ++length;
    }
    return length;
  }

  void require_float16_range(std::span<const float> row, InputIndex input_index) const {
    constexpr float kRoundsToInfinity = 65520;
    const auto overflowing =
        std::ranges::find_if(row, [](float x) { return std::abs(x) >= kRoundsToInfinity; });
    if (overflowing == row.end()) return;
    fail("feature {} of {} is {}, beyond the float16 maximum of 65504: rescale the feature, or omit {}",
         overflowing - row.begin(), describe_node_(input_index), *overflowing, "float16"_option);
  }

  const Layout& layout_;
  const Features& features_;
  NodeDescriber describe_node_;
  int64_t dimension_;
  BigArray<T> window_;
  std::atomic<uint64_t> hash_ = 0;
};

// `layout` maps the indices within `node_type` to the rows of its table.
uint64_t write_feature_table(StoreWriter& store, const Layout& layout, const Dataset& dataset,
                             int32_t node_type, bool use_float16) {
  Manifest& manifest = store.manifest();
  NodeTypeInfo& type = manifest.node_types[node_type];
  const auto create_array = [&](std::string_view array) {
    return store.create_array(manifest.get_feature_array(array, node_type));
  };
  const Features& features = dataset.get_features(node_type);
  if (features.is_sparse()) {
    type.feature_format = FeatureFormat::sparse;
    const SparseMatrix& matrix = features.sparse;
    const RaggedRowWriter rows(layout, matrix.indptr);
    create_array(arrays::kFeatureIndptr).append(rows.indptr());
    rows.write_values<int32_t>(create_array(arrays::kFeatureColumns), matrix.indices);
    rows.write_values<float>(create_array(arrays::kFeatures), matrix.values);
    return hash_arrays(matrix.indptr, matrix.indices, matrix.values);
  }
  type.feature_format = use_float16 ? FeatureFormat::float16 : FeatureFormat::float32;
  const auto describe_node = [&](int64_t row) {
    return fmt::format("{} {}", manifest.is_typed() ? type.name : "node",
                       format_original_id(manifest, dataset.names, type.first_input_index + row));
  };
  return use_float16 ? DenseFeatureWriter<c10::Half>(layout, features, describe_node)
                           .write(create_array(arrays::kFeatures))
                     : DenseFeatureWriter<float>(layout, features, describe_node)
                           .write(create_array(arrays::kFeatures));
}

}  // namespace

uint64_t write_features(StoreWriter& store, const Layout& layout, const Dataset& dataset, bool use_float16) {
  Manifest& manifest = store.manifest();
  std::vector<uint64_t> hashes(manifest.node_types.size());
  for (int32_t index = 0; index < std::ssize(hashes); ++index) {
    const NodeTypeInfo& type = manifest.node_types[index];
    if (type.feature_count == 0) continue;
    std::optional<Layout> type_layout;
    if (hashes.size() > 1) type_layout = layout.select_range(type.first_input_index, type.node_count);
    hashes[index] =
        write_feature_table(store, type_layout ? *type_layout : layout, dataset, index, use_float16);
    if (manifest.feature_format == FeatureFormat::none || type.feature_format != FeatureFormat::sparse)
      manifest.feature_format = type.feature_format;
  }
  return hashes.size() == 1 ? hashes[0] : compute_checksum(hashes);
}

}  // namespace shardsage
