// Every value is a function of the seed and of its position in its file, so files are written in parallel
// chunks and the graph is never held in memory.
#include <shardsage/base/error.h>
#include <shardsage/base/index_types.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/base/random_streams.h>
#include <shardsage/base/staged_directory.h>
#include <shardsage/ingest/synthetic/generator.h>
#include <shardsage/io/npy_header.h>

#include <array>
#include <cmath>
#include <numbers>

namespace shardsage {
namespace {

constexpr int64_t kMinCommunitySize = 250;
// The community size scales with the average degree; otherwise most edges would be duplicates.
constexpr int64_t kCommunitySizePerDegree = 16;
constexpr int64_t kCommunitiesPerRegion = 16;
constexpr double kIntraCommunityProbability = 0.8;
constexpr double kIntraRegionProbability = 0.95;
// The expected norm of a class centroid. The noise has standard deviation 1 in each feature.
constexpr double kCentroidNorm = 1.5;
constexpr double kLabelNoiseProbability = 0.02;
constexpr int64_t kMaxFeatures = 1 << 20;

// Samples from [0, bound) with a strong bias toward small values, which gives the degrees a power-law tail.
int64_t sample_skewed_index(RandomKey key, int64_t bound) {
  return bound * key.uniform_real() * key.uniform_real();
}

// Approximates a standard normal sample by the sum of four uniform samples.
double sample_noise(RandomKey key) {
  int64_t sum = 0;
  for (int shift = 0; shift < 64; shift += 16) sum += key.bits() >> shift & 0xffff;
  return (sum / 65535.0 - 2) * std::numbers::sqrt3;
}

// Node i belongs to community i % community_count_, so that contiguous id ranges span all communities.
class CommunityGraphModel {
 public:
  explicit CommunityGraphModel(const GeneratorOptions& options) : options_(options), key_(options.seed) {
    const int64_t size =
        std::max(kMinCommunitySize, kCommunitySizePerDegree * 2 * (options.edge_count / options.node_count));
    community_count_ = std::max<int64_t>(options.class_count, options.node_count / size);
  }

  std::array<InputIndex, 2> sample_edge(int64_t edge_index) const {
    const RandomKey key = key_.derive(streams::kEdges).derive(edge_index);
    const int64_t source_community = key.derive(0).uniform_int(community_count_);
    const InputIndex source = sample_member(source_community, key.derive(1));
    const InputIndex destination =
        sample_member(sample_destination_community(source_community, key.derive(2)), key.derive(3));
    if (source != destination) return {source, destination};
    return {source,
            static_cast<InputIndex>((source + 1 + key.derive(4).uniform_int(options_.node_count - 1)) %
                                    options_.node_count)};
  }

  void sample_features(int64_t node, std::span<float> row) const {
    const RandomKey centroid_key = key_.derive(streams::kCentroids).derive(get_true_class(node));
    const RandomKey noise_key = key_.derive(streams::kNoise).derive(node);
    const double scale = kCentroidNorm / std::sqrt(row.size());
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = scale * sample_noise(centroid_key.derive(i)) + sample_noise(noise_key.derive(i));
  }

  int32_t sample_label(int64_t node) const {
    const RandomKey key = key_.derive(streams::kLabels).derive(node);
    return key.uniform_real() < kLabelNoiseProbability ? key.derive(0).uniform_int(options_.class_count)
                                                       : get_true_class(node);
  }

 private:
  int32_t get_true_class(int64_t node) const { return node % community_count_ % options_.class_count; }

  int64_t sample_destination_community(int64_t source_community, RandomKey key) const {
    if (key.uniform_real() < kIntraCommunityProbability) return source_community;
    if (key.uniform_real() >= kIntraRegionProbability)
      return sample_skewed_index(key.derive(0), community_count_);
    const int64_t region_begin = source_community - source_community % kCommunitiesPerRegion;
    return region_begin +
           key.derive(0).uniform_int(std::min(kCommunitiesPerRegion, community_count_ - region_begin));
  }

  // The high-degree nodes start at a different offset in each community, so that every split contains some.
  InputIndex sample_member(int64_t community, RandomKey key) const {
    const int64_t size = ceil_div(options_.node_count - community, community_count_);
    const int64_t position =
        key_.derive(streams::kHubs).derive(community).uniform_int(size) + sample_skewed_index(key, size);
    return community + community_count_ * (position < size ? position : position - size);
  }

  GeneratorOptions options_;
  RandomKey key_;
  int64_t community_count_;
};

// Writes a 1-D or 2-D .npy array. fill(row_index, row) must write the values of one row.
template <class T, class Fill>
void write_array(const Path& path, const std::vector<int64_t>& shape, const Fill& fill) {
  File file = File::create(path);
  const std::string header = make_npy_header(std::is_same_v<T, float> ? "<f4" : "<i4", shape);
  file.write(0, std::as_bytes(std::span(header)));
  const int64_t column_count = shape.size() == 2 ? shape[1] : 1;
  parallel_for(shape[0], ceil_div(1 << 18, column_count), [&](int64_t begin, int64_t end) {
    std::vector<T> rows((end - begin) * column_count);
    for (int64_t row = begin; row < end; ++row)
      fill(row, std::span(rows).subspan((row - begin) * column_count, column_count));
    file.write(header.size() + begin * column_count * sizeof(T), std::as_bytes(std::span(rows)));
  });
  file.close();
}

void write_id_range(const Path& path, int64_t begin, int64_t end) {
  write_array<InputIndex>(path, {end - begin},
                          [&](int64_t row, std::span<InputIndex> out) { out[0] = begin + row; });
}

void validate_generator_options(const GeneratorOptions& options) {
  require(options.node_count >= 2 && options.node_count <= kMaxNodes,
          "cannot generate {} nodes: the valid range is 2 to {}", options.node_count, kMaxNodes);
  require(options.edge_count >= 0, "cannot generate {} edges", options.edge_count);
  require(options.feature_count >= 1 && options.feature_count <= kMaxFeatures,
          "cannot generate {} features: the valid range is 1 to {}", options.feature_count, kMaxFeatures);
  require(options.class_count >= 2 && options.class_count <= options.node_count,
          "cannot generate {} classes on {} nodes: the valid range is 2 to {}", options.class_count,
          options.node_count, options.node_count);
}

void check_disk_space(const Path& directory, const GeneratorOptions& options) {
  const double bytes = 8.0 * options.edge_count + 4.0 * options.node_count * (options.feature_count + 2);
  const double free_bytes = std::filesystem::space(directory).available;
  require(bytes <= free_bytes, "the graph requires {:.1f} GiB, and the disk of {} has {:.1f} GiB free",
          bytes / 0x1p30, directory.parent_path().string(), free_bytes / 0x1p30);
}

}  // namespace

void generate_graph(const Path& directory, const GeneratorOptions& options) {
  validate_generator_options(options);
  StagedDirectory staged(directory,
                         {"edges.npy", "features.npy", "labels.npy", "train.npy", "valid.npy", "test.npy"},
                         IfExists::fail);
  const Path& out = staged.path();
  check_disk_space(out, options);
  const CommunityGraphModel model(options);
  const int64_t node_count = options.node_count;
  write_array<float>(out / "features.npy", {node_count, options.feature_count},
                     [&](int64_t node, std::span<float> row) { model.sample_features(node, row); });
  write_array<int32_t>(out / "labels.npy", {node_count},
                       [&](int64_t node, std::span<int32_t> row) { row[0] = model.sample_label(node); });
  write_id_range(out / "train.npy", 0, node_count * 6 / 10);
  write_id_range(out / "valid.npy", node_count * 6 / 10, node_count * 8 / 10);
  write_id_range(out / "test.npy", node_count * 8 / 10, node_count);
  write_array<InputIndex>(out / "edges.npy", {options.edge_count, 2},
                          [&](int64_t edge, std::span<InputIndex> row) {
                            std::ranges::copy(model.sample_edge(edge), row.begin());
                          });
  staged.commit();
}

}  // namespace shardsage
