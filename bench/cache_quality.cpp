// Compares the rows fetched despite the feature cache with those of the optimal static cache of the same
// size, chosen offline from the recorded accesses.
//
//   mpirun -np 2 cache_quality STORE EPOCHS MIB
#include <shardsage/base/error.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/job.h>
#include <shardsage/sampler/loader.h>

#include <numeric>

using namespace shardsage;

namespace {

void measure_cache(const Group& group, const Path& path, int64_t epoch_count, int64_t cache_mib) {
  const SharedStore store(group, path);
  const Share share(store);
  ShardedTable features = load_features(store);
  const int64_t cache_capacity =
      std::min(share.manifest.node_count, (cache_mib << 20) / features.compute_bytes_per_row());
  Loader loader(group, share, features, labelled_nodes(share), {.sampler = {{15, 10, 5}}});
  const Stopwatch stopwatch;
  features.cache_remote_rows(group, loader.find_hot_nodes(cache_capacity));
  fmt::println("rank {}: cache filled in {:.1f} s", group.rank(), stopwatch.seconds());

  std::vector<int64_t> access_counts(share.manifest.node_count);
  int64_t requested_count = 0;
  int64_t fetched_count = 0;
  for (int64_t step = 0; step < epoch_count * loader.steps_per_epoch(); ++step) {
    const Batch batch = loader.next();
    for (const InputIndex input_index : as_span<const InputIndex>(batch.blocks[0].parent_info().ids))
      ++access_counts[input_index];
    requested_count += batch.cost.cache.requests;
    fetched_count += batch.cost.cache.requests - batch.cost.cache.hits;
  }
  for (const InputIndex local_index : as_span<const InputIndex>(share.input_indices))
    access_counts[local_index] = 0;
  std::ranges::sort(access_counts, std::greater());
  const int64_t optimal_count = std::reduce(access_counts.begin() + cache_capacity, access_counts.end());
  fmt::println("rank {}: {} remote rows needed, {} fetched, {} with the best cache: {:+.1f}%", group.rank(),
               requested_count, fetched_count, optimal_count,
               100.0 * (fetched_count - optimal_count) / optimal_count);
}

}  // namespace

int main(int argc, char** argv) {
  return run_job([&](const Group& group) {
    require(argc == 4, "usage: cache_quality STORE EPOCHS MIB");
    measure_cache(group, argv[1], std::stoll(argv[2]), std::stoll(argv[3]));
  });
}
