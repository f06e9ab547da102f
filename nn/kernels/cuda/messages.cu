// Reduces messages row by row, without materializing them and without atomics. A row with many entries would
// keep one warp busy long after the others finish, so its chunks are first reduced in parallel.
#include <c10/util/Half.h>
#include <shardsage/nn/kernels/cuda/launchers.h>
#include <shardsage/nn/kernels/cuda/tiles.h>
#include <shardsage/tensor/cuda/segments.h>

#include <algorithm>
#include <bit>

namespace shardsage::gpu {
namespace {

// log2 of the entries per chunk: 128 entries, or more if needed to keep the chunk count within 2^16.
int compute_chunk_bits(int64_t entry_count) {
  constexpr int kMaxChunkCountBits = 16;
  return std::max<int>(7, std::bit_width(static_cast<uint64_t>(entry_count)) - kMaxChunkCountBits);
}

int64_t count_chunks(int64_t entry_count) {
  const int bits = compute_chunk_bits(entry_count);
  return entry_count >> bits == 0 ? 0 : ((entry_count - 1) >> bits) + 1;
}

// A message takes three dependent loads. Processing this many messages together overlaps their latencies.
constexpr int kUnroll = 4;

struct SumReducer {
  using Result = float;

  SHARDSAGE_DEVICE static Result make_result(float value, int32_t /*edge*/) { return value; }
  SHARDSAGE_DEVICE Result operator()(Result accumulated, Result next) const { return accumulated + next; }
};

struct MinMaxReducer {
  struct alignas(8) Result {
    float value = 0;
    int32_t edge = -1;
  };
  float sign;

  SHARDSAGE_DEVICE static Result make_result(float value, int32_t edge) { return {value, edge}; }
  // NaN propagates, as on the CPU.
  SHARDSAGE_DEVICE Result operator()(Result accumulated, Result next) const {
    const bool is_better =
        accumulated.edge < 0 || sign * next.value > sign * accumulated.value || std::isnan(next.value);
    return is_better ? next : accumulated;
  }
};

// The data of a CSR entry that all of its columns share.
struct Message {
  int32_t source = 0;
  int32_t edge = 0;
  const char* row = nullptr;
  float factor = 0;
};

SHARDSAGE_DEVICE Message resolve_message(const kernel_args::Messages& messages, int64_t entry) {
  const int32_t source = messages.indices[entry];
  const int32_t edge = messages.get_edge_id(entry);
  return {source, edge, messages.sources[source],
          (messages.column_scale != nullptr ? messages.column_scale[source] : 1) *
              (messages.edge_weights != nullptr ? messages.edge_weights[edge] : 1)};
}

SHARDSAGE_DEVICE Elements<float> load_row(const kernel_args::Table& table, const char* row, ThreadTile tile) {
  return table.is_float16 ? tile.load<c10::Half, float>(reinterpret_cast<const c10::Half*>(row))
                          : tile.load(reinterpret_cast<const float*>(row));
}

// Loads kUnroll messages without applying Message::factor. Each condition is hoisted out of its loop, so that
// no branch separates the loads.
SHARDSAGE_DEVICE void load_messages(const kernel_args::Messages& messages, const Message* batch,
                                    ThreadTile tile, Elements<float>* values) {
  if (messages.sources.is_float16) {
    for (int i = 0; i < kUnroll; ++i) values[i] = load_row({.is_float16 = true}, batch[i].row, tile);
  } else {
    for (int i = 0; i < kUnroll; ++i) values[i] = load_row({.is_float16 = false}, batch[i].row, tile);
  }
  for (int i = 0; messages.edge_weight_rows && i < kUnroll; ++i) {
    const Elements<float> weights = tile.load(messages.edge_weight_rows[batch[i].edge]);
    for (int k = 0; k < kElementsPerThread; ++k) values[i][k] *= weights[k];
  }
  for (int i = 0; messages.argmax && i < kUnroll; ++i) {
    const Elements<int32_t> argmax = tile.load(messages.argmax[batch[i].source]);
    for (int k = 0; k < kElementsPerThread; ++k) values[i][k] = argmax[k] == batch[i].edge ? values[i][k] : 0;
  }
}

template <class Reducer>
class Reduction {
 public:
  using Result = typename Reducer::Result;

  Reduction(const kernel_args::Messages& messages, const LaunchContext& context, Reducer reducer)
      : messages_(messages),
        row_count_(context.row_count),
        chunk_bits_(compute_chunk_bits(context.entry_count)),
        reducer_(reducer),
        chunk_results_{static_cast<Result*>(context.scratch), messages.dimension} {}

  // Reduces chunk number tile.row. A row's full chunks, counted from its first entry, are numbered by the
  // multiples of the chunk size that fall within its entry range. Each chunk thus has a unique scratch row,
  // and no counting pass is needed.
  SHARDSAGE_DEVICE void reduce_chunk(ThreadTile tile) const {
    const int64_t row = find_segment(messages_.indptr, row_count_, tile.row << chunk_bits_);
    const int64_t begin = messages_.indptr[row] + ((tile.row - get_first_chunk(row)) << chunk_bits_);
    const int64_t end = begin + (int64_t{1} << chunk_bits_);
    if (end > messages_.indptr[row + 1]) return;
    const Elements<Result> results = reduce_entries({}, begin, end, tile);
    tile.store(chunk_results_[tile.row], [&](int k) { return results[k]; });
  }

  // Must run after reduce_chunk() has finished for all chunks.
  SHARDSAGE_DEVICE Elements<Result> reduce_row(ThreadTile tile) const {
    const int64_t begin = messages_.indptr[tile.row];
    const int64_t end = messages_.indptr[tile.row + 1];
    const int64_t chunk_count = (end - begin) >> chunk_bits_;
    Elements<Result> results;
    for (int64_t i = 0; i < chunk_count; ++i) {
      const Elements<Result> chunk = tile.load(chunk_results_[get_first_chunk(tile.row) + i]);
      for (int k = 0; k < kElementsPerThread; ++k) results[k] = reducer_(results[k], chunk[k]);
    }
    return reduce_entries(results, begin + (chunk_count << chunk_bits_), end, tile);
  }

 private:
  SHARDSAGE_DEVICE int64_t get_first_chunk(int64_t row) const {
    return (messages_.indptr[row] + (int64_t{1} << chunk_bits_) - 1) >> chunk_bits_;
  }

  SHARDSAGE_DEVICE Elements<Result> reduce_entries(Elements<Result> results, int64_t begin, int64_t end,
                                                   ThreadTile tile) const {
    for (; begin < end; begin += kUnroll) {
      Message batch[kUnroll];
      Elements<float> values[kUnroll];
      for (int i = 0; i < kUnroll; ++i)
        batch[i] = resolve_message(messages_, begin + i < end ? begin + i : begin);
      load_messages(messages_, batch, tile, values);
      for (int i = 0; i < kUnroll; ++i) {
        for (int k = 0; k < kElementsPerThread; ++k) {
          const Result updated =
              reducer_(results[k], Reducer::make_result(batch[i].factor * values[i][k], batch[i].edge));
          results[k] = begin + i < end ? updated : results[k];
        }
      }
    }
    return results;
  }

  kernel_args::Messages messages_;
  int64_t row_count_;
  int chunk_bits_;
  Reducer reducer_;
  kernel_args::Strided<Result> chunk_results_;
};

template <class Reducer>
Reduction<Reducer> reduce_chunks(const kernel_args::Messages& messages, const LaunchContext& context,
                                 Reducer reducer) {
  const Reduction<Reducer> reduction(messages, context, reducer);
  for_each_tile(context.device, count_chunks(context.entry_count), messages.dimension,
                [=] SHARDSAGE_DEVICE(ThreadTile tile) { reduction.reduce_chunk(tile); });
  return reduction;
}

SHARDSAGE_DEVICE void sum_tile(const kernel_args::Sum& sum, const Reduction<SumReducer>& reduction,
                               ThreadTile tile) {
  const int64_t row = tile.row;
  const float scale = sum.row_scale != nullptr ? sum.row_scale[row] : 1;
  const bool has_self = row < sum.self_row_count;
  const float self_scale = has_self && sum.self_scale != nullptr ? sum.self_scale[row] : 1;
  const Elements<float> self = has_self ? load_row(sum.self, sum.self[row], tile) : Elements<float>();
  const Elements<float> totals = reduction.reduce_row(tile);
  if (sum.self_out) tile.store(sum.self_out[row], [&](int k) { return self[k]; });
  tile.store(sum.out[row],
             [&](int k) { return scale * totals[k] + (sum.self_out ? 0 : self_scale * self[k]); });
}

SHARDSAGE_DEVICE void multiply_edge(const kernel_args::EdgeProducts& products, int64_t row, int64_t entry) {
  const kernel_args::Messages& messages = products.messages;
  const Message message = resolve_message(messages, entry);
  const float scale = message.factor * (products.row_scale != nullptr ? products.row_scale[row] : 1);
  float* out = products.out[message.edge];
  float total = 0;
  for (int64_t column = 0; column < messages.dimension; ++column) {
    const float element = messages.sources.is_float16
                              ? static_cast<float>(reinterpret_cast<const c10::Half*>(message.row)[column])
                              : reinterpret_cast<const float*>(message.row)[column];
    const bool is_selected = !products.argmax || products.argmax[row][column] == message.edge;
    const float value = is_selected ? element * scale * products.rows[row][column] : 0;
    if (products.per_column) out[column] = value;
    total += value;
  }
  if (!products.per_column) *out = total;
}

}  // namespace

int64_t compute_scratch_bytes(int64_t entry_count, int64_t dimension) {
  return count_chunks(entry_count) * dimension * static_cast<int64_t>(sizeof(MinMaxReducer::Result));
}

void run_message_kernel(const kernel_args::Sum& sum, const LaunchContext& context) {
  const Reduction<SumReducer> reduction = reduce_chunks(sum.messages, context, SumReducer());
  for_each_tile(context.device, context.row_count, sum.messages.dimension,
                [=] SHARDSAGE_DEVICE(ThreadTile tile) { sum_tile(sum, reduction, tile); });
}

void run_message_kernel(const kernel_args::MinMax& min_max, const LaunchContext& context) {
  const Reduction<MinMaxReducer> reduction =
      reduce_chunks(min_max.messages, context, MinMaxReducer{min_max.sign});
  for_each_tile(context.device, context.row_count, min_max.messages.dimension,
                [=] SHARDSAGE_DEVICE(ThreadTile tile) {
                  const Elements<MinMaxReducer::Result> best = reduction.reduce_row(tile);
                  tile.store(min_max.out[tile.row], [&](int k) { return best[k].value; });
                  tile.store(min_max.argmax[tile.row], [&](int k) { return best[k].edge; });
                });
}

void run_message_kernel(const kernel_args::EdgeProducts& products, const LaunchContext& context) {
  const int64_t row_count = context.row_count;
  for_each(context.device, context.entry_count, [=] SHARDSAGE_DEVICE(int64_t entry) {
    multiply_edge(products, find_segment(products.messages.indptr, row_count, entry), entry);
  });
}

void compute_inverse_lengths(c10::Device device, kernel_args::InverseLength inverse,
                             std::span<float> inverses) {
  float* out = inverses.data();
  for_each(device, inverses.size(),
           [=] SHARDSAGE_DEVICE(int64_t segment) { out[segment] = inverse(segment); });
}

}  // namespace shardsage::gpu
