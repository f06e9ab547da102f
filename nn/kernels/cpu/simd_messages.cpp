// Reduces messages row by row. Source rows are scattered in memory, so the loops prefetch them
// kPrefetchDistance entries ahead. Partial sums stay in registers.
#include <shardsage/base/simd_targets.h>
#include <shardsage/nn/kernels/cpu/simd.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardsage/nn/kernels/cpu/simd_messages.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <shardsage/nn/kernels/cpu/lanes-inl.h>

HWY_BEFORE_NAMESPACE();
namespace shardsage::simd::HWY_NAMESPACE {
namespace {

constexpr int kTileVectors = 8;
constexpr int64_t kGroupSize = 16;
constexpr int64_t kPrefetchDistance = 12;

// Iterates over the CSR entries of consecutive rows. Each entry's source row and scale are resolved once,
// kPrefetchDistance entries before use, and kept in a ring buffer.
template <class T>
class EntryCursor {
 public:
  struct Entry {
    const T* source;
    float multiplier;
  };

  EntryCursor(const Messages& messages, int64_t begin, int64_t end)
      : messages_(messages),
        next_(messages.indptr[begin]),
        end_(messages.indptr[end]),
        prefetch_bytes_(std::min<int64_t>(messages.dimension * sizeof(T), 16 * kCacheLineBytes)) {}

  // Makes the kGroupSize entries before `entry` available to operator[].
  HWY_INLINE void advance(int64_t entry) {
    for (const int64_t limit = std::min(end_, entry + kPrefetchDistance); next_ < limit; ++next_) {
      const int32_t column = messages_.indices[next_];
      const char* source = messages_.sources[column];
      prefetch_row(source, prefetch_bytes_);
      if (messages_.argmax)
        prefetch_row(reinterpret_cast<const char*>(messages_.argmax[column]), prefetch_bytes_);
      float multiplier = messages_.column_scale != nullptr ? messages_.column_scale[column] : 1;
      if (messages_.edge_weights != nullptr)
        multiplier *= messages_.edge_weights[messages_.get_edge_id(next_)];
      ring_[next_ & (kRingSize - 1)] = {reinterpret_cast<const T*>(source), multiplier};
    }
  }

  const Entry& operator[](int64_t entry) const { return ring_[entry & (kRingSize - 1)]; }

  // Calls body(group_begin, group_end) for each group of up to kGroupSize entries of `row`. An empty row gets
  // one call with an empty range.
  template <class Body>
  HWY_INLINE void for_each_group(int64_t row, const Body& body) {
    int64_t group_begin = messages_.indptr[row];
    do {
      const int64_t group_end = std::min(group_begin + kGroupSize, messages_.indptr[row + 1]);
      advance(group_end);
      body(group_begin, group_end);
      group_begin = group_end;
    } while (group_begin < messages_.indptr[row + 1]);
  }

  // One vector of the message of `entry`, with all weights, scales and the argmax mask applied.
  template <class Count>
  HWY_INLINE Floats load_message(int64_t entry, int64_t column, Count count) const {
    Floats value = hn::Mul(hn::Set(kFloats, (*this)[entry].multiplier),
                           load_floats((*this)[entry].source + column, count));
    if (messages_.edge_weight_rows)
      value = hn::Mul(value, load(messages_.edge_weight_rows[messages_.get_edge_id(entry)] + column, count));
    if (!messages_.argmax) return value;
    return mask_by_argmax(value, load(messages_.argmax[messages_.indices[entry]] + column, count), entry);
  }

  HWY_INLINE Floats mask_by_argmax(Floats value, Ints argmax, int64_t entry) const {
    return hn::IfThenElseZero(
        hn::RebindMask(kFloats, hn::Eq(argmax, hn::Set(kInts, messages_.get_edge_id(entry)))), value);
  }

 private:
  static constexpr int64_t kRingSize = 32;
  static_assert(kRingSize >= kGroupSize + kPrefetchDistance);

  const Messages messages_;
  int64_t next_;
  const int64_t end_;
  const int64_t prefetch_bytes_;
  Entry ring_[kRingSize];
};

template <class T>
void sum_rows(const Sum& sum, int64_t begin, int64_t end) {
  const Messages& messages = sum.messages;
  const int64_t dimension = messages.dimension;
  const bool has_scalar_weights = !messages.edge_weight_rows && !messages.argmax;
  EntryCursor<T> cursor(messages, begin, end);
  for (int64_t row = begin; row < end; ++row) {
    if (row + 2 < std::min(end, sum.self_row_count))
      prefetch_row(sum.self[row + 2], std::min<int64_t>(dimension * sizeof(T), 16 * kCacheLineBytes));
    const T* self = row < sum.self_row_count ? reinterpret_cast<const T*>(sum.self[row]) : nullptr;
    const float scale = sum.row_scale != nullptr ? sum.row_scale[row] : 1;
    float* out = sum.out[row];
    cursor.for_each_group(row, [&](int64_t group_begin, int64_t group_end) HWY_ATTR {
      for (int64_t start = 0; start < dimension; start += kTileVectors * kLanes) {
        const int64_t column_count = std::min(dimension - start, kTileVectors * kLanes);
        dispatch_constant<kTileVectors>((column_count + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
          RegisterTile<vectors()> tile(column_count);
          if (group_begin > messages.indptr[row]) {
            tile.add(1, out + start);
          } else if (self != nullptr && !sum.self_out) {
            tile.add(sum.self_scale != nullptr ? sum.self_scale[row] : 1, self + start);
          }
          if (has_scalar_weights) {
            for (int64_t entry = group_begin; entry < group_end; ++entry)
              tile.add(scale * cursor[entry].multiplier, cursor[entry].source + start);
          }
          tile.write(out + start);
        });
      }
      if (has_scalar_weights) return;
      for_each_vector(dimension, [&](int64_t column, auto count) HWY_ATTR {
        Floats total = load(out + column, count);
        for (int64_t entry = group_begin; entry < group_end; ++entry) {
          total = hn::MulAdd(hn::Set(kFloats, scale), cursor.load_message(entry, column, count), total);
        }
        store(total, out + column, count);
      });
    });
    if (!sum.self_out) continue;
    for_each_vector(dimension, [&](int64_t column, auto count) HWY_ATTR {
      store(load_floats(self + column, count), sum.self_out[row] + column, count);
    });
  }
}

template <class T>
void reduce_min_max_rows(const MinMax& min_max, int64_t begin, int64_t end) {
  const Messages& messages = min_max.messages;
  const Floats sign = hn::Set(kFloats, min_max.sign);
  EntryCursor<T> cursor(messages, begin, end);
  for (int64_t row = begin; row < end; ++row) {
    cursor.for_each_group(row, [&](int64_t group_begin, int64_t group_end) HWY_ATTR {
      for_each_vector(messages.dimension, [&](int64_t column, auto count) HWY_ATTR {
        Floats best = hn::Zero(kFloats);
        Ints best_edge = hn::Set(kInts, -1);
        int64_t entry = group_begin;
        if (group_begin > messages.indptr[row]) {
          best = hn::Mul(sign, load(min_max.out[row] + column, count));
          best_edge = load(min_max.argmax[row] + column, count);
        } else if (group_begin < group_end) {
          best = hn::Mul(sign, cursor.load_message(group_begin, column, count));
          best_edge = hn::Set(kInts, messages.get_edge_id(entry++));
        }
        for (; entry < group_end; ++entry) {
          const Floats value = hn::Mul(sign, cursor.load_message(entry, column, count));
          const auto is_better = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
          best = hn::IfThenElse(is_better, value, best);
          best_edge = hn::IfThenElse(hn::RebindMask(kInts, is_better),
                                     hn::Set(kInts, messages.get_edge_id(entry)), best_edge);
        }
        store(group_begin < group_end ? hn::Mul(sign, best) : best, min_max.out[row] + column, count);
        store(best_edge, min_max.argmax[row] + column, count);
      });
    });
  }
}

template <class T>
void multiply_edge_rows(const EdgeProducts& products, int64_t begin, int64_t end) {
  const Messages& messages = products.messages;
  EntryCursor<T> cursor(messages, begin, end);
  for (int64_t row = begin; row < end; ++row) {
    const Floats scale = hn::Set(kFloats, products.row_scale != nullptr ? products.row_scale[row] : 1);
    for (int64_t entry = messages.indptr[row]; entry < messages.indptr[row + 1]; ++entry) {
      cursor.advance(entry + 1);
      float* out = products.out[messages.get_edge_id(entry)];
      Floats total = hn::Zero(kFloats);
      for_each_vector(messages.dimension, [&](int64_t column, auto count) HWY_ATTR {
        Floats value = hn::Mul(cursor.load_message(entry, column, count),
                               hn::Mul(scale, load(products.rows[row] + column, count)));
        if (products.argmax)
          value = cursor.mask_by_argmax(value, load(products.argmax[row] + column, count), entry);
        if (products.per_column) store(value, out + column, count);
        total = hn::Add(total, value);
      });
      if (!products.per_column) *out = hn::ReduceSum(kFloats, total);
    }
  }
}

}  // namespace

void SumMessages(const Sum& sum, int64_t begin, int64_t end) {
  (sum.messages.sources.is_float16 ? sum_rows<uint16_t> : sum_rows<float>)(sum, begin, end);
}

void MinMaxMessages(const MinMax& min_max, int64_t begin, int64_t end) {
  (min_max.messages.sources.is_float16 ? reduce_min_max_rows<uint16_t>
                                       : reduce_min_max_rows<float>)(min_max, begin, end);
}

void MultiplyEdges(const EdgeProducts& products, int64_t begin, int64_t end) {
  (products.messages.sources.is_float16 ? multiply_edge_rows<uint16_t>
                                        : multiply_edge_rows<float>)(products, begin, end);
}

}  // namespace shardsage::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardsage::simd {

HWY_EXPORT(SumMessages);
HWY_EXPORT(MinMaxMessages);
HWY_EXPORT(MultiplyEdges);

void sum_messages(const Sum& sum, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(SumMessages)(sum, begin, end);
}

void min_max_messages(const MinMax& min_max, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(MinMaxMessages)(min_max, begin, end);
}

void multiply_edges(const EdgeProducts& products, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(MultiplyEdges)(products, begin, end);
}

}  // namespace shardsage::simd
#endif
