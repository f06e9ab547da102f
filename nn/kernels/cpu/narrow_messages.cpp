// Processes one feature column at a time. The column's messages are gathered first, in loops over entries
// that ignore row boundaries: those loops have no branch to mispredict, so many of their cache misses
// overlap.
#include <shardsage/nn/kernels/cpu/narrow_messages.h>
#include <shardsage/nn/kernels/pointers.h>
#include <shardsage/tensor/gather.h>

#include <bit>
#include <cmath>
#include <memory>

namespace shardsage::narrow {
namespace {

using kernels::to_strided;

float load_element(const kernel_args::Table& table, int64_t row, int64_t column) {
  return reinterpret_cast<const float*>(table[row])[column];
}

// One feature column of the messages of the rows [begin, end), indexed by CSR entry.
class MessageColumn {
 public:
  MessageColumn(const kernel_args::Messages& messages, int64_t begin, int64_t end, int64_t column)
      : begin_(messages.indptr[begin]),
        end_(messages.indptr[end]),
        values_(std::make_unique_for_overwrite<float[]>(end_ - begin_)) {
    const int32_t* sources = messages.indices;
    for_each_entry([&, table = messages.sources](int64_t i, float& value) {
      value = load_element(table, sources[i], column);
    });
    if (messages.column_scale != nullptr)
      for_each_entry([&](int64_t i, float& value) { value *= messages.column_scale[sources[i]]; });
    if (messages.edge_weights != nullptr)
      for_each_entry(
          [&](int64_t i, float& value) { value *= messages.edge_weights[messages.get_edge_id(i)]; });
    if (messages.edge_weight_rows)
      for_each_entry([&](int64_t i, float& value) {
        value *= messages.edge_weight_rows[messages.get_edge_id(i)][column];
      });
  }

  float operator[](int64_t entry) const { return values_[entry - begin_]; }

 private:
  template <class Body>
  void for_each_entry(const Body& body) {
    for (int64_t entry = begin_; entry < end_; ++entry) body(entry, values_[entry - begin_]);
  }

  int64_t begin_;
  int64_t end_;
  std::unique_ptr<float[]> values_;
};

// Maps a float to an integer with the same ordering. NaN sorts above all other values.
int64_t to_sort_key(float value) {
  const auto magnitude = std::bit_cast<int32_t>(std::abs(value));
  return magnitude * (1 - 2 * int64_t{value < 0});
}

float get_scale(const float* scales, int64_t row) { return scales != nullptr ? scales[row] : 1; }

}  // namespace

void run_message_kernel(const kernel_args::Sum& sum, int64_t begin, int64_t end) {
  const int64_t* indptr = sum.messages.indptr;
  for (int64_t column = 0; column < sum.messages.dimension; ++column) {
    const MessageColumn messages(sum.messages, begin, end, column);
    for (int64_t row = begin; row < end; ++row) {
      float total = 0;
      for (int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) total += messages[entry];
      total *= get_scale(sum.row_scale, row);
      if (sum.self_out) {
        sum.self_out[row][column] = load_element(sum.self, row, column);
      } else if (row < sum.self_row_count) {
        total += get_scale(sum.self_scale, row) * load_element(sum.self, row, column);
      }
      sum.out[row][column] = total;
    }
  }
}

void run_message_kernel(const kernel_args::MinMax& min_max, int64_t begin, int64_t end) {
  const int64_t* indptr = min_max.messages.indptr;
  const float sign = min_max.sign;
  for (int64_t column = 0; column < min_max.messages.dimension; ++column) {
    const MessageColumn messages(min_max.messages, begin, end, column);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t first = indptr[row];
      const int64_t count = indptr[row + 1] - first;
      // Packs the value (high bits) and the reversed position (low bits) into one integer, so a branchless
      // maximum selects the first of equal values.
      int64_t best = INT64_MIN;
      for (int64_t i = 0; i < count; ++i)
        best = std::max(best, to_sort_key(sign * messages[first + i]) << 32 | (count - i));
      const int64_t best_entry = first + count - static_cast<uint32_t>(best);
      min_max.out[row][column] = count == 0 ? 0 : messages[best_entry];
      min_max.argmax[row][column] = count == 0 ? -1 : min_max.messages.get_edge_id(best_entry);
    }
  }
}

void run_message_kernel(const kernel_args::EdgeProducts& products, int64_t begin, int64_t end) {
  const int64_t* indptr = products.messages.indptr;
  for (int64_t column = 0; column < products.messages.dimension; ++column) {
    const MessageColumn messages(products.messages, begin, end, column);
    const bool accumulates = !products.per_column && column > 0;
    for (int64_t row = begin; row < end; ++row) {
      const float scale = get_scale(products.row_scale, row) * products.rows[row][column];
      for (int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
        const int32_t edge = products.messages.get_edge_id(entry);
        const bool is_selected = !products.argmax || products.argmax[row][column] == edge;
        float& out = products.out[edge][products.per_column ? column : 0];
        out = (accumulates ? out : 0) + (is_selected ? scale * messages[entry] : 0);
      }
    }
  }
}

at::Tensor scatter_to_argmax(const at::Tensor& grad_output, const at::Tensor& argmax, const Edges& edges,
                             int64_t source_count) {
  const int64_t row_count = grad_output.size(0);
  const int64_t dimension = grad_output.size(1);
  at::Tensor result = allocate_pooled({source_count, dimension}).zero_();
  if (edges.sources.numel() == 0) return result;
  const kernel_args::Output out = to_strided(result);
  const kernel_args::Input in = to_strided(grad_output);
  const auto argmax_edges = to_strided<int32_t>(argmax);
  // Gathered before the accumulation loop, which must keep its order and would stall on each lookup.
  const at::Tensor argmax_sources = gather_rows(edges.sources, argmax.clamp_min(0).flatten());
  const auto argmax_source = as_span<const int32_t>(argmax_sources);
  const kernel_args::Input weights = to_strided(edges.weights);
  const bool has_weight_rows = weights && edges.weights.dim() == 2;
  for (int64_t row = 0; row < row_count; ++row) {
    for (int64_t column = 0; column < dimension; ++column) {
      const int32_t edge = argmax_edges[row][column];
      if (edge < 0) continue;
      out[argmax_source[row * dimension + column]][column] +=
          in[row][column] * (weights ? weights[edge][has_weight_rows ? column : 0] : 1);
    }
  }
  return result;
}

}  // namespace shardsage::narrow
