#include <ATen/ops/cat.h>
#include <shardsage/base/random_streams.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/batching/evaluation.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {

at::Tensor evaluate_seeds(const Group& group, const Share& share, const ShardedTable& features,
                          const at::Tensor& seeds, const at::Tensor& times, const EvaluationOptions& options,
                          const BatchFunction& compute_outputs) {
  // Seeds with the same time share their sampled nodes, so they are put in the same batch.
  const at::Tensor order = times.defined()
                               ? times.argsort(/*stable=*/true, 0, /*descending=*/false).to(at::kInt)
                               : make_range(0, seeds.numel());
  const UniqueIds unique_seeds =
      unique_with_inverse(gather_rows(seeds, order), 0, times.defined() ? gather_rows(times, order) : times);
  // A rank without seeds still runs one batch, which gives the shape of its empty result.
  const int64_t batch_count =
      std::max<int64_t>(1, count_chunks(group, unique_seeds.ids.numel(), options.batch_size));
  const RandomKey key = RandomKey(options.seed).derive(streams::kEvaluation);
  std::vector<at::Tensor> outputs;
  for (int64_t i = 0; i < batch_count; ++i) {
    const auto slice_batch = [&](const at::Tensor& values) {
      return values.defined() ? values.slice(0, i * options.batch_size, (i + 1) * options.batch_size)
                              : values;
    };
    const Batch batch = make_batch(group, share, features,
                                   sample_blocks(group, share, slice_batch(unique_seeds.ids), key,
                                                 options.sampler, nullptr, slice_batch(unique_seeds.times)),
                                   options.sampler.requirements, FeatureFetching::all);
    outputs.push_back(compute_outputs(batch.blocks, batch.features));
  }
  const at::Tensor output_rows = allocate_pooled(seeds.sizes(), at::kInt);
  scatter_rows(output_rows, order, unique_seeds.inverse);
  return gather_rows(at::cat(outputs), to_device(output_rows, outputs[0].device()));
}

}  // namespace shardsage
