// A tiled linear layer: each tile of rows goes through the matmul and the epilogue while it is in cache.
#include <shardsage/base/parallel.h>
#include <shardsage/nn/kernels/backends.h>
#include <shardsage/nn/kernels/cpu/matmul.h>
#include <shardsage/nn/kernels/pointers.h>

namespace shardsage::kernels::on_cpu {
namespace {

bool has_mask(const simd::Epilogue& epilogue) { return epilogue.relu || epilogue.dropout.threshold != 0; }

// The minimum rows per task, a multiple of kTileRows, when a row costs `row_cost` multiplications.
int64_t compute_rows_per_task(int64_t row_cost) { return kTileRows * ceil_div(1 << 12, row_cost + 256); }

// Rows to process together, so that a weight that exceeds the cache is read once for up to `max_tiles` tiles.
int64_t compute_chunk_rows(const at::Tensor& weight, int64_t max_tiles) {
  const int64_t block_count =
      weight.defined() ? weight.numel() / (kWeightBlock.rows * kWeightBlock.columns) : 0;
  return kTileRows * std::clamp<int64_t>(block_count, 1, max_tiles);
}

// Splits [begin, end) into chunks of at most `max_size` elements, and calls body(first, count) for each.
template <class Body>
void for_each_chunk(int64_t begin, int64_t end, int64_t max_size, const Body& body) {
  for (int64_t first = begin; first < end; first += max_size) body(first, std::min(max_size, end - first));
}

// One thread's part of the backward pass, with private accumulators for the weight and bias gradients.
class GradientAccumulator {
 public:
  GradientAccumulator(const LinearBackwardArgs& args, int64_t row_count, int64_t out_features)
      : epilogue_(to_kernel_args(args.epilogue)),
        result_(to_strided(args.result)),
        x_(to_strided(args.x)),
        in_features_(args.weight.defined() && args.needs_grad_weight ? args.weight.size(1) : 0),
        out_features_(out_features),
        // A row stride of an odd number of cache lines keeps a column's elements from mapping to one cache
        // set.
        masked_grad_(allocate_pooled({row_count, (ceil_div(out_features, 16) | 1) * 16})),
        transposed_(allocate_pooled({kWeightBlock.rows, kTileRows})),
        grad_weight_(allocate_pooled({out_features, ceil_div(in_features_, 16) * 16})),
        grad_bias_(allocate_pooled({out_features})) {
    std::ranges::fill(as_span<float>(grad_weight_), 0);
    std::ranges::fill(as_span<float>(grad_bias_), 0);
  }

  // Accumulates `row_count` rows of `grad_output`, starting at `row`, and returns their gradient with respect
  // to the epilogue's input.
  simd::Input accumulate(int64_t row, int64_t row_count, simd::Input grad_output) {
    if (has_mask(epilogue_)) {
      simd::epilogue_backward(epilogue_, row, {row_count, out_features_}, grad_output,
                              result_.slice_from(row), to_strided(masked_grad_));
      grad_output = to_strided(masked_grad_);
    }
    if (epilogue_.bias != nullptr)
      simd::add_column_sums({row_count, out_features_}, grad_output, grad_bias_.data_ptr<float>());
    if (in_features_ > 0) accumulate_weight(row_count, grad_output, x_.slice_from(row));
    return grad_output;
  }

  at::Tensor get_grad_weight() const { return grad_weight_.narrow(1, 0, in_features_); }
  const at::Tensor& get_grad_bias() const { return grad_bias_; }

 private:
  void accumulate_weight(int64_t row_count, simd::Input grad_output, simd::Input x) {
    const int64_t block_columns =
        ceil_div(in_features_, 16 * ceil_div(in_features_, kWeightBlock.columns)) * 16;
    for_each_chunk(0, in_features_, block_columns, [&](int64_t first_input, int64_t in_features) {
      for_each_chunk(0, out_features_, kWeightBlock.rows, [&](int64_t first_output, int64_t out_features) {
        accumulate_block({row_count, out_features}, grad_output.slice_from(0, first_output),
                         x.slice_from(0, first_input), in_features,
                         to_strided(grad_weight_).slice_from(first_output, first_input));
      });
    });
  }

  void accumulate_block(simd::Tile tile, simd::Input grad_output, simd::Input x, int64_t in_features,
                        simd::Output sums) {
    constexpr int64_t kMinSparseInFeatures = 48;
    int64_t processed_rows = 0;
    while (has_mask(epilogue_) && in_features >= kMinSparseInFeatures && processed_rows < tile.rows) {
      const int64_t count = std::min(simd::kSparseRows, tile.rows - processed_rows);
      if (!simd::add_sparse_matmul({count, tile.columns}, grad_output.slice_from(processed_rows),
                                   x.slice_from(processed_rows), in_features, sums))
        break;
      processed_rows += count;
    }
    add_transposed_matmul({tile.rows - processed_rows, tile.columns}, grad_output.slice_from(processed_rows),
                          x.slice_from(processed_rows), in_features, sums, transposed_.data_ptr<float>());
  }

  simd::Epilogue epilogue_;
  simd::Input result_;
  simd::Input x_;
  int64_t in_features_;
  int64_t out_features_;
  at::Tensor masked_grad_;
  at::Tensor transposed_;
  at::Tensor grad_weight_;
  at::Tensor grad_bias_;
};

// Computes transpose(grad_output) * x. The output features are divided among the threads, so no thread needs
// a private copy of the result.
at::Tensor compute_large_weight_gradient(const at::Tensor& grad_output, const at::Tensor& x) {
  const int64_t in_features = x.size(1);
  at::Tensor grad_weight = allocate_pooled({grad_output.size(1), in_features});
  parallel_for(grad_output.size(1), kWeightBlock.rows, [&](int64_t begin, int64_t end) {
    const at::Tensor transposed = allocate_pooled({kWeightBlock.rows, kTileRows});
    const simd::Output sums = to_strided(grad_weight).slice_from(begin);
    std::fill_n(sums.data, (end - begin) * in_features, 0);
    for_each_chunk(0, in_features, kWeightBlock.columns, [&](int64_t first_input, int64_t input_count) {
      add_transposed_matmul({x.size(0), end - begin}, to_strided(grad_output).slice_from(0, begin),
                            to_strided(x).slice_from(0, first_input), input_count,
                            sums.slice_from(0, first_input), transposed.data_ptr<float>());
    });
  });
  return grad_weight;
}

}  // namespace

at::Tensor epilogue_forward(const at::Tensor& x, const Epilogue& epilogue) {
  at::Tensor out = allocate_pooled(x.sizes());
  const simd::Epilogue epilogue_args = to_kernel_args(epilogue);
  parallel_for(x.size(0), compute_rows_per_task(x.size(1)), [&](int64_t begin, int64_t end) {
    simd::apply_epilogue(epilogue_args, begin, {end - begin, x.size(1)}, to_strided(x).slice_from(begin),
                         to_strided(out).slice_from(begin));
  });
  return out;
}

at::Tensor linear_forward(const at::Tensor& x, const at::Tensor& weight, const Epilogue& epilogue,
                          const at::Tensor& destination) {
  const int64_t out_features = weight.size(0);
  at::Tensor result = destination.defined() ? destination : allocate_pooled({x.size(0), out_features});
  const PackedMatrix packed(weight.t());
  const simd::Epilogue epilogue_args = to_kernel_args(epilogue);
  const simd::Input in = to_strided(x);
  const simd::Output out = to_strided(result);
  // Each thread should get at least two tasks.
  const int64_t chunk_rows =
      compute_chunk_rows(weight, std::clamp<int64_t>(x.size(0) / (2 * kTileRows * get_thread_count()), 1, 3));
  parallel_for(x.size(0), std::max(chunk_rows, compute_rows_per_task(weight.numel())),
               [&](int64_t begin, int64_t end) {
                 for_each_chunk(begin, end, chunk_rows, [&](int64_t row, int64_t row_count) {
                   packed.multiply(row_count, in.slice_from(row), out.slice_from(row));
                   if (epilogue_args.bias != nullptr || has_mask(epilogue_args))
                     simd::apply_epilogue(epilogue_args, row, {row_count, out_features}, out.slice_from(row),
                                          out.slice_from(row));
                 });
               });
  return result;
}

LinearGradients linear_backward(const LinearBackwardArgs& args, const at::Tensor& grad_output) {
  const int64_t total_rows = grad_output.size(0);
  const int64_t out_features = grad_output.size(1);
  const bool has_weight = args.weight.defined();
  LinearGradients gradients;
  constexpr int64_t kMinLargeOutFeatures = 4096;
  if (has_weight && args.needs_grad_weight && out_features >= kMinLargeOutFeatures &&
      !has_mask(to_kernel_args(args.epilogue))) {
    LinearBackwardArgs without_weight = args;
    without_weight.needs_grad_weight = false;
    gradients = on_cpu::linear_backward(without_weight, grad_output);
    gradients.weight = compute_large_weight_gradient(grad_output, args.x);
    return gradients;
  }
  std::optional<PackedMatrix> packed;
  if (args.needs_grad_x)
    gradients.x = args.grad_x.defined()
                      ? args.grad_x
                      : allocate_pooled({total_rows, has_weight ? args.weight.size(1) : out_features});
  if (args.needs_grad_x && has_weight) packed.emplace(args.weight);

  // Each accumulator has a fixed range of rows, so the summation order does not depend on thread timing.
  const int64_t task_count =
      ceil_div(total_rows, compute_rows_per_task(has_weight ? args.weight.numel() : out_features));
  std::vector<std::optional<GradientAccumulator>> accumulators(
      std::clamp<int64_t>(task_count, 1, get_thread_count()));
  const int64_t rows_per_accumulator =
      ceil_div(ceil_div(total_rows, simd::kSparseRows), accumulators.size()) * simd::kSparseRows;
  const int64_t chunk_rows = compute_chunk_rows(args.weight, 4);
  const simd::Input in = to_strided(grad_output);
  const simd::Output out = to_strided(gradients.x);
  parallel_tasks(accumulators.size(), [&](int64_t i) {
    GradientAccumulator& accumulator = accumulators[i].emplace(args, chunk_rows, out_features);
    for_each_chunk(i * rows_per_accumulator, std::min(total_rows, (i + 1) * rows_per_accumulator), chunk_rows,
                   [&](int64_t row, int64_t row_count) {
                     const simd::Input tile = accumulator.accumulate(row, row_count, in.slice_from(row));
                     if (packed) {
                       packed->multiply(row_count, tile, out.slice_from(row));
                     } else if (out) {
                       simd::apply_epilogue({}, row, {row_count, out_features}, tile, out.slice_from(row));
                     }
                   });
  });

  const auto sum_accumulators = [&](auto getter) {
    at::Tensor sum = std::invoke(getter, *accumulators[0]);
    for (size_t i = 1; i < accumulators.size(); ++i) sum.add_(std::invoke(getter, *accumulators[i]));
    return sum;
  };
  if (has_weight && args.needs_grad_weight)
    gradients.weight = sum_accumulators(&GradientAccumulator::get_grad_weight);
  if (args.epilogue.bias.defined()) gradients.bias = sum_accumulators(&GradientAccumulator::get_grad_bias);
  return gradients;
}

}  // namespace shardsage::kernels::on_cpu
