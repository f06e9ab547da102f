// Sums and dot products of per-edge values. A value that is a stored float32 row is read in place. Any other
// is computed into a buffer of a few rows, which stays in the L1 cache.
#include <shardsage/base/simd_targets.h>
#include <shardsage/nn/kernels/cpu/simd_edges.h>

#include <algorithm>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardsage/nn/kernels/cpu/simd_edges.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <shardsage/nn/kernels/cpu/lanes-inl.h>

HWY_BEFORE_NAMESPACE();
namespace shardsage::simd::HWY_NAMESPACE {
namespace {

constexpr int kEdgeTileVectors = 8;
constexpr int64_t kEdgeBatchSize = 16;
constexpr int64_t kEdgePrefetchDistance = 12;

class EdgeValueReader {
 public:
  explicit EdgeValueReader(const kernel_args::EdgeValues& values)
      : values_(values),
        is_stored_(!values.first.table.is_float16 && !values.second.is_defined && values.feature_count == 0 &&
                   values.negative_slope == 1 && !values.gradient.is_defined),
        prefetch_bytes_(std::min<int64_t>(values.dimension * (values.first.table.is_float16 ? 2 : 4), 1024)),
        buffer_(is_stored_ ? 0 : kEdgeBatchSize * values.dimension),
        terms_(values.feature_count) {}

  HWY_INLINE void prefetch_edge(int64_t edge) const {
    prefetch_row(values_.first[edge], prefetch_bytes_);
    if (values_.gradient.is_defined) prefetch_row(values_.gradient[edge], prefetch_bytes_);
  }

  // The result is valid until the next call with the same `slot`, which must be below kEdgeBatchSize.
  HWY_INLINE const float* read(int64_t edge, int64_t slot) {
    if (is_stored_) return values_.first.get_floats(edge);
    float* out = buffer_.data() + slot * values_.dimension;
    if (values_.first.table.is_float16) {
      compute_value(edge, reinterpret_cast<const uint16_t*>(values_.first[edge]), out);
    } else {
      compute_value(edge, values_.first.get_floats(edge), out);
    }
    return out;
  }

 private:
  struct FeatureTerm {
    float feature;
    const float* weights;
  };

  template <class T>
  HWY_NOINLINE void compute_value(int64_t edge, const T* first, float* out) {
    // Most edge features are one-hot codes or belong to other edge types, so zeros are skipped.
    FeatureTerm* terms = terms_.data();
    int64_t term_count = 0;
    for (int64_t k = 0; k < values_.feature_count; ++k) {
      const float feature = values_.features[edge][k];
      terms[term_count] = {feature, values_.feature_weight[k]};
      term_count += feature != 0 ? 1 : 0;
    }
    const float* second = values_.second.is_defined ? values_.second.get_floats(edge) : nullptr;
    const float* gradient = values_.gradient.is_defined ? values_.gradient.get_floats(edge) : nullptr;
    const float negative_slope = values_.negative_slope;
    for_each_vector(values_.dimension, [=](int64_t column, auto count) HWY_ATTR {
      Floats sum = load_floats(first + column, count);
      if (second != nullptr) sum = hn::Add(sum, load(second + column, count));
      for (int64_t k = 0; k < term_count; ++k)
        sum = hn::MulAdd(hn::Set(kFloats, terms[k].feature), load(terms[k].weights + column, count), sum);
      const Floats factor = gradient != nullptr ? load(gradient + column, count) : sum;
      store(hn::IfThenElse(hn::Gt(sum, hn::Zero(kFloats)), factor,
                           hn::Mul(hn::Set(kFloats, negative_slope), factor)),
            out + column, count);
    });
  }

  const kernel_args::EdgeValues values_;
  const bool is_stored_;
  const int64_t prefetch_bytes_;
  std::vector<float> buffer_;
  std::vector<FeatureTerm> terms_;
};

struct EdgeBatchRows {
  int64_t size = 0;
  const float* values[kEdgeBatchSize] = {};
  const float* weights[kEdgeBatchSize] = {};
};

// Sums the edges of `batch` into one output row. The row's earlier contents are kept if `accumulates`.
HWY_INLINE void sum_edge_batch(const kernel_args::Heads& heads, bool adds_heads, const EdgeBatchRows& batch,
                               bool accumulates, float* out) {
  const int64_t heads_per_output = adds_heads ? heads.count : 1;
  for (int64_t start = 0; start < heads.dimension; start += kEdgeTileVectors * kLanes) {
    const int64_t column_count = std::min(heads.dimension - start, kEdgeTileVectors * kLanes);
    dispatch_constant<kEdgeTileVectors>((column_count + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
      for (int64_t first_head = 0; first_head < heads.count; first_head += heads_per_output) {
        float* tile_out = out + first_head * heads.dimension + start;
        RegisterTile<vectors()> tile(column_count);
        if (accumulates) tile.add(1, tile_out);
        for (int64_t head = first_head; head < first_head + heads_per_output; ++head) {
          const int64_t offset = head * heads.value_stride + start;
          for (int64_t i = 0; i < batch.size; ++i) tile.add(batch.weights[i][head], batch.values[i] + offset);
        }
        tile.write(tile_out);
      }
    });
  }
}

// The common case of two float32 operands and no features. Many of its rows have one edge, so it accumulates
// directly in the output.
template <bool HasGradient>
void sum_operand_pairs(const kernel_args::EdgeSum& sum, int64_t begin, int64_t end) {
  const kernel_args::EdgeValues values = sum.values;
  const kernel_args::EdgeGroups groups = sum.groups;
  const kernel_args::Heads heads = sum.heads;
  const int64_t end_entry = groups.get_first_entry(end);
  const EdgeValueReader reader(values);
  for (int64_t row = begin; row < end; ++row) {
    float* out = sum.out[row];
    std::fill_n(out, values.dimension, 0.0F);
    for (int64_t entry = groups.get_first_entry(row); entry < groups.get_first_entry(row + 1); ++entry) {
      if (entry + kEdgePrefetchDistance < end_entry)
        reader.prefetch_edge(groups.get_edge_id(entry + kEdgePrefetchDistance));
      const int64_t edge = groups.get_edge_id(entry);
      const float* first = values.first.get_floats(edge);
      const float* second = values.second.get_floats(edge);
      const float* gradient = HasGradient ? values.gradient.get_floats(edge) : nullptr;
      for (int64_t head = 0; head < heads.count; ++head) {
        const float weight = sum.weights[edge * heads.count + head];
        const Floats positive_weight = hn::Set(kFloats, weight);
        const Floats negative_weight = hn::Set(kFloats, weight * values.negative_slope);
        const int64_t start = head * heads.dimension;
        for_each_vector(heads.dimension, [&](int64_t offset, auto count) HWY_ATTR {
          const int64_t column = start + offset;
          const Floats total = hn::Add(load(first + column, count), load(second + column, count));
          const Floats weights =
              hn::IfThenElse(hn::Gt(total, hn::Zero(kFloats)), positive_weight, negative_weight);
          const Floats factor = HasGradient ? load(gradient + column, count) : total;
          store(hn::MulAdd(weights, factor, load(out + column, count)), out + column, count);
        });
      }
    }
  }
}

}  // namespace

void SumEdges(const kernel_args::EdgeSum& sum, int64_t begin, int64_t end) {
  const kernel_args::EdgeValues& values = sum.values;
  if (values.second.is_defined && values.feature_count == 0 && !values.first.table.is_float16 &&
      sum.weights != nullptr)
    return (values.gradient.is_defined ? sum_operand_pairs<true> : sum_operand_pairs<false>)(sum, begin, end);
  static constexpr float kUnitWeight = 1;
  const kernel_args::EdgeGroups groups = sum.groups;
  const kernel_args::Heads heads = sum.heads;
  const int64_t end_entry = groups.get_first_entry(end);
  EdgeValueReader reader(sum.values);
  EdgeBatchRows batch;
  int64_t entry = groups.get_first_entry(begin);
  for (int64_t row = begin; row < end; ++row) {
    const int64_t row_end = groups.get_first_entry(row + 1);
    if (entry == row_end) std::fill_n(sum.out[row], sum.get_output_dimension(), 0.0F);
    for (bool accumulates = false; entry < row_end; accumulates = true) {
      for (batch.size = 0; batch.size < kEdgeBatchSize && entry < row_end; ++batch.size, ++entry) {
        if (entry + kEdgePrefetchDistance < end_entry)
          reader.prefetch_edge(groups.get_edge_id(entry + kEdgePrefetchDistance));
        const int64_t edge = groups.get_edge_id(entry);
        batch.values[batch.size] = reader.read(edge, batch.size);
        batch.weights[batch.size] = sum.weights != nullptr ? sum.weights + edge * heads.count : &kUnitWeight;
      }
      sum_edge_batch(heads, sum.adds_heads, batch, accumulates, sum.out[row]);
    }
  }
}

void DotEdges(const kernel_args::EdgeDots& dots, int64_t begin, int64_t end) {
  const kernel_args::Heads heads = dots.heads;
  EdgeValueReader reader(dots.values);
  for (int64_t edge = begin; edge < end; ++edge) {
    if (edge + kEdgePrefetchDistance < end) reader.prefetch_edge(edge + kEdgePrefetchDistance);
    const float* values = reader.read(edge, 0);
    const float* other = dots.other.get_floats(edge);
    for (int64_t head = 0; head < heads.count; ++head) {
      const float* left = values + head * heads.value_stride;
      const float* right = other + head * heads.dimension;
      // Two accumulators halve the chain of dependent multiply-adds.
      Floats even = hn::Zero(kFloats);
      Floats odd = hn::Zero(kFloats);
      int64_t start = 0;
      for (; start + 2 * kLanes <= heads.dimension; start += 2 * kLanes) {
        even = hn::MulAdd(load(left + start, AllLanes()), load(right + start, AllLanes()), even);
        odd = hn::MulAdd(load(left + start + kLanes, AllLanes()), load(right + start + kLanes, AllLanes()),
                         odd);
      }
      for_each_vector(heads.dimension - start, [&](int64_t column, auto count) HWY_ATTR {
        even = hn::MulAdd(load(left + start + column, count), load(right + start + column, count), even);
      });
      dots.out[edge * heads.count + head] = hn::ReduceSum(kFloats, hn::Add(even, odd));
    }
  }
}

}  // namespace shardsage::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardsage::simd {

HWY_EXPORT(SumEdges);
HWY_EXPORT(DotEdges);

void sum_edges(const kernel_args::EdgeSum& sum, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(SumEdges)(sum, begin, end);
}

void dot_edges(const kernel_args::EdgeDots& dots, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(DotEdges)(dots, begin, end);
}

}  // namespace shardsage::simd
#endif
