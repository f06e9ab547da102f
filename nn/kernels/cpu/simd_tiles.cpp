// Kernels that run on a tile of a dense matmul while it is in cache: bias, ReLU and dropout, their backward
// pass, and a weight gradient that skips the zeros that ReLU and dropout produce.
#include <shardsage/base/simd_targets.h>
#include <shardsage/nn/kernels/cpu/simd.h>

#include <algorithm>
#include <bit>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardsage/nn/kernels/cpu/simd_tiles.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <shardsage/base/word_hash-inl.h>
#include <shardsage/nn/kernels/cpu/lanes-inl.h>

HWY_BEFORE_NAMESPACE();
namespace shardsage::simd::HWY_NAMESPACE {
namespace {

// Sets bit r of bits[c] if element (r, c) of the tile is nonzero. Returns the number of nonzeros.
int64_t find_nonzeros(Tile tile, Input in, std::vector<uint64_t>& bits) {
  bits.assign(tile.columns + kLanes, 0);
  for (int64_t first = 0; first < tile.rows; first += 32) {
    for_each_vector(tile.columns, [&](int64_t column, auto count) HWY_ATTR {
      Uint32Vector row_mask = hn::Zero(kUint32Tag);
      Uint32Vector bit = hn::Set(kUint32Tag, 1);
      for (int64_t row = first; row < std::min(first + 32, tile.rows); ++row, bit = hn::Add(bit, bit)) {
        const auto nonzero = hn::Ne(load(in[row] + column, count), hn::Zero(kFloats));
        row_mask = hn::MaskedAddOr(row_mask, hn::RebindMask(kUint32Tag, nonzero), row_mask, bit);
      }
      uint32_t lanes[kLanes];
      hn::StoreU(row_mask, kUint32Tag, lanes);
      for (int64_t lane = 0; lane < kLanes; ++lane) bits[column + lane] |= uint64_t{lanes[lane]} << first;
    });
  }
  int64_t total = 0;
  for (const uint64_t column : bits) total += hwy::PopCount(column);
  return total;
}

// add_sparse_matmul() for N vectors of columns. `right` is first copied to aligned rows that fit in L1.
template <int N>
HWY_NOINLINE void add_sparse_panel(Tile tile, Input left, const uint64_t* nonzeros, Input right,
                                   int64_t column_count, Output out) {
  HWY_ALIGN float packed[kSparseRows][N * kLanes];
  for (int64_t row = 0; row < tile.rows; ++row) {
    RegisterTile<N>(column_count).for_each([&](Floats& /*unused*/, int64_t column, auto count) HWY_ATTR {
      hn::Store(load(right[row] + column, count), kFloats, packed[row] + column);
    });
  }
  for (int64_t j = 0; j < tile.columns; ++j) {
    if (nonzeros[j] == 0) continue;
    RegisterTile<N> accumulator(column_count);
    for (uint64_t bits = nonzeros[j]; bits != 0; bits &= bits - 1) {
      const size_t row = hwy::Num0BitsBelowLS1Bit_Nonzero64(bits);
      const Floats left_value = hn::Set(kFloats, left[row][j]);
      accumulator.for_each([&](Floats& sum, int64_t column, auto /*count*/) HWY_ATTR {
        sum = hn::MulAdd(left_value, hn::Load(kFloats, packed[row] + column), sum);
      });
    }
    accumulator.add(1, out[j]);
    accumulator.write(out[j]);
  }
}

}  // namespace

void ApplyEpilogue(const Epilogue& epilogue_args, int64_t first_row, Tile tile, Input in, Output out) {
  const Epilogue epilogue = epilogue_args;  // a local copy cannot alias the stores
  const DropoutMask& dropout = epilogue.dropout;
  const Floats scale = hn::Set(kFloats, dropout.scale);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const int64_t input_index =
        epilogue.input_indices != nullptr ? epilogue.input_indices[first_row + row] : first_row + row;
    const RandomKey key = dropout.key.derive(input_index);
    for_each_vector(tile.columns, [&](int64_t column, auto count) HWY_ATTR {
      Floats value = load(in[row] + column, count);
      if (epilogue.bias != nullptr) value = hn::Add(value, load(epilogue.bias + column, count));
      // Not hn::Max, which would replace a NaN with 0.
      if (epilogue.relu) value = hn::IfThenZeroElse(hn::Le(value, hn::Zero(kFloats)), value);
      if (dropout.threshold != 0) {
        const auto dropped =
            hn::Lt(hash_counters(key, hn::Iota(kUint32Tag, column)), hn::Set(kUint32Tag, dropout.threshold));
        value = hn::IfThenZeroElse(hn::RebindMask(kFloats, dropped), hn::Mul(value, scale));
      }
      store(value, out[row] + column, count);
    });
  }
}

void EpilogueBackward(const Epilogue& epilogue, int64_t first_row, Tile tile, Input grad_output, Input result,
                      Output out) {
  if (!epilogue.relu) {
    ApplyEpilogue({.dropout = epilogue.dropout, .input_indices = epilogue.input_indices}, first_row, tile,
                  grad_output, out);
    return;
  }
  // An element of `result` is positive only if neither ReLU nor dropout zeroed it.
  const Floats scale = hn::Set(kFloats, epilogue.dropout.scale);
  for (int64_t row = 0; row < tile.rows; ++row) {
    for_each_vector(tile.columns, [&](int64_t column, auto count) HWY_ATTR {
      const auto is_positive = hn::Gt(load(result[row] + column, count), hn::Zero(kFloats));
      store(hn::IfThenElseZero(is_positive, hn::Mul(scale, load(grad_output[row] + column, count))),
            out[row] + column, count);
    });
  }
}

void AddColumnSums(Tile tile, Input in, float* sums) {
  for_each_vector(tile.columns, [&](int64_t column, auto count) HWY_ATTR {
    Floats total = hn::Zero(kFloats);
    for (int64_t row = 0; row < tile.rows; ++row) total = hn::Add(total, load(in[row] + column, count));
    store(hn::Add(total, load(sums + column, count)), sums + column, count);
  });
}

void Transpose(Tile tile, Input in, Output out) {
  Tile vectorized;
#if HWY_TARGET != HWY_SCALAR
  constexpr hn::FixedTag<float, 4> kFourFloats;
  vectorized = {tile.rows / 4 * 4, tile.columns / 4 * 4};
  for (int64_t j = 0; j < vectorized.columns; j += 4) {
    for (int64_t i = 0; i < vectorized.rows; i += 4) {
      const auto a = hn::LoadU(kFourFloats, in[i] + j);
      const auto b = hn::LoadU(kFourFloats, in[i + 1] + j);
      const auto c = hn::LoadU(kFourFloats, in[i + 2] + j);
      const auto d = hn::LoadU(kFourFloats, in[i + 3] + j);
      const auto low_ac = hn::InterleaveLower(kFourFloats, a, c);
      const auto low_bd = hn::InterleaveLower(kFourFloats, b, d);
      const auto high_ac = hn::InterleaveUpper(kFourFloats, a, c);
      const auto high_bd = hn::InterleaveUpper(kFourFloats, b, d);
      hn::StoreU(hn::InterleaveLower(kFourFloats, low_ac, low_bd), kFourFloats, out[j] + i);
      hn::StoreU(hn::InterleaveUpper(kFourFloats, low_ac, low_bd), kFourFloats, out[j + 1] + i);
      hn::StoreU(hn::InterleaveLower(kFourFloats, high_ac, high_bd), kFourFloats, out[j + 2] + i);
      hn::StoreU(hn::InterleaveUpper(kFourFloats, high_ac, high_bd), kFourFloats, out[j + 3] + i);
    }
  }
#endif
  for (int64_t i = 0; i < tile.rows; ++i) {
    for (int64_t j = i < vectorized.rows ? vectorized.columns : 0; j < tile.columns; ++j)
      out[j][i] = in[i][j];
  }
}

bool AddSparseMatmul(Tile tile, Input left, Input right, int64_t right_columns, Output out) {
  // As many accumulators as fit in registers, limited so that the packed copy of `right` is at most 32 KiB.
  constexpr int kMaxVectors = kLanes >= 16 ? 8 : 13;
  constexpr double kMaxNonzeroFraction = 0.4;
  thread_local std::vector<uint64_t> nonzeros;
  if (find_nonzeros(tile, left, nonzeros) > kMaxNonzeroFraction * tile.rows * tile.columns) return false;
  const int64_t vector_count = (right_columns + kLanes - 1) / kLanes;
  const int64_t panel_count = (vector_count + kMaxVectors - 1) / kMaxVectors;
  for (int64_t panel = 0; panel < panel_count; ++panel) {
    const int64_t first = vector_count * panel / panel_count;
    const int64_t count = vector_count * (panel + 1) / panel_count - first;
    const int64_t start = first * kLanes;
    dispatch_constant<kMaxVectors>(count, [&](auto n) HWY_ATTR {
      add_sparse_panel<n()>(tile, left, nonzeros.data(), right.slice_from(0, start),
                            std::min(count * kLanes, right_columns - start), out.slice_from(0, start));
    });
  }
  return true;
}

}  // namespace shardsage::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardsage::simd {

HWY_EXPORT(ApplyEpilogue);
HWY_EXPORT(EpilogueBackward);
HWY_EXPORT(AddColumnSums);
HWY_EXPORT(Transpose);
HWY_EXPORT(AddSparseMatmul);

void apply_epilogue(const Epilogue& epilogue, int64_t first_row, Tile tile, Input in, Output out) {
  HWY_DYNAMIC_DISPATCH(ApplyEpilogue)(epilogue, first_row, tile, in, out);
}

void epilogue_backward(const Epilogue& epilogue, int64_t first_row, Tile tile, Input grad_output,
                       Input result, Output out) {
  HWY_DYNAMIC_DISPATCH(EpilogueBackward)(epilogue, first_row, tile, grad_output, result, out);
}

void add_column_sums(Tile tile, Input in, float* sums) {
  HWY_DYNAMIC_DISPATCH(AddColumnSums)(tile, in, sums);
}

void transpose(Tile tile, Input in, Output out) { HWY_DYNAMIC_DISPATCH(Transpose)(tile, in, out); }

bool add_sparse_matmul(Tile tile, Input left, Input right, int64_t right_columns, Output out) {
  return HWY_DYNAMIC_DISPATCH(AddSparseMatmul)(tile, left, right, right_columns, out);
}

}  // namespace shardsage::simd
#endif
