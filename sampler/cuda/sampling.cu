#include <shardsage/sampler/link/negative_samples.h>
#include <shardsage/sampler/neighbor/hop_args.h>
#include <shardsage/tensor/cuda/launch.h>
#include <shardsage/tensor/id_hash_table.h>

namespace shardsage::gpu {

void count_samples(c10::Device device, const HopArgs& args, int64_t count, int64_t* lengths) {
  for_each(device, count + 1,
           [=] SHARDSAGE_DEVICE(int64_t i) { lengths[i] = i > 0 ? args.count_samples(i - 1) : 0; });
}

void sample_neighbors(c10::Device device, const HopArgs& args, int64_t count) {
  for_each(device, count, [=] SHARDSAGE_DEVICE(int64_t i) {
    args.for_each_sample(i, [&](const RelationSample& sample) {
      sample_indices</*on_gpu=*/true>(sample.random_keys, args.out + sample.first_entry, args.fanout);
      args.resolve_edges(sample);
    });
  });
}

void hash_pairs(c10::Device device, std::span<const int32_t> node_keys, const Time* times, int32_t* hashes) {
  const int32_t* node_key = node_keys.data();
  for_each(device, node_keys.size(),
           [=] SHARDSAGE_DEVICE(int64_t i) { hashes[i] = IdHashTable::hash_pair(node_key[i], times[i]); });
}

void sample_negatives(c10::Device device, const NegativeSamples& samples, std::span<InputIndex> output) {
  InputIndex* out = output.data();
  for_each(device, output.size(), [=] SHARDSAGE_DEVICE(int64_t i) { out[i] = samples(i); });
}

}  // namespace shardsage::gpu
