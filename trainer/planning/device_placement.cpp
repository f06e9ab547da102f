#include <fmt/format.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/trainer/inference/inference.h>
#include <shardsage/trainer/planning/device_placement.h>
#include <shardsage/trainer/planning/fetching.h>
#include <shardsage/trainer/planning/memory.h>
#include <shardsage/trainer/run/model_metadata.h>

namespace shardsage {
namespace {

// The GPU memory, in bytes, that is available for the graph and the features. The margins are wide because
// the estimate of a step is rough, and LibTorch's caching allocator reserves more than is in use.
int64_t compute_table_capacity(const Group& group, const Manifest& manifest, const TrainOptions& options) {
  // For the libraries and for evaluation, which may hold a chunk's rows twice: in the send and the receive
  // buffer.
  constexpr int64_t kReservedBytes = 2 * kGpuChunkFactor * kMaxChunkElements * sizeof(float) + 1024 * kMiB;
  const double step_bytes =
      estimate_step_bytes(options, manifest, group.size(), /*prefetch_by_default=*/true);
  const auto capacity =
      static_cast<int64_t>(0.9 * group.accelerator().free_bytes - 3 * step_bytes) - kReservedBytes;
  return std::max<int64_t>(0, options.gpu_mib ? std::min(capacity, *options.gpu_mib * kMiB) : capacity);
}

}  // namespace

DevicePlacement fit_to_capacity(int64_t capacity, const TableBytes& bytes) {
  const bool graph_fits = bytes.graph <= capacity;
  if (graph_fits) capacity -= bytes.graph;
  if (graph_fits && bytes.features + bytes.cache_and_evaluation <= capacity)
    return {.graph = true, .features = true};
  return {.graph = graph_fits, .device_cache_bytes = std::min(capacity, bytes.features)};
}

DevicePlacement plan_device_placement(const Group& group, const Share& share, const ShardedTable& features,
                                      const ModelMetadata& metadata) {
  if (group.device().is_cpu()) return {};
  const TrainOptions& options = metadata.options;
  const int64_t max_node_count = all_reduce_scalar<int64_t>(group, share.ownership.node_count, ReduceOp::max);
  const int64_t evaluation_bytes =
      max_node_count * sizeof(float) * (3 * options.stack.hidden + 2 * metadata.shape.outputs);
  // A typed table does not count its embeddings.
  int64_t embedding_bytes = 0;
  if (features.is_typed()) {
    for (const int32_t type : metadata.embedding_types)
      embedding_bytes += features.type_tables()[type].ownership().node_count *
                         metadata.shape.type_inputs[type] * sizeof(float);
  }
  const DevicePlacement placement = fit_to_capacity(
      all_reduce_scalar(group, compute_table_capacity(group, share.manifest, options), ReduceOp::min),
      {all_reduce_scalar(group, share.count_device_bytes(), ReduceOp::max),
       all_reduce_scalar(group, features.count_local_bytes() + embedding_bytes, ReduceOp::max),
       compute_cache_bytes(options, share.manifest, group.size(), group.spans_hosts()) + evaluation_bytes});
  // No device cache in these cases: cached embeddings would become stale, and sparse rows are cheap to
  // transfer.
  if (!placement.features && (metadata.has_node_embeddings || features.is_sparse()))
    return {.graph = placement.graph};
  return placement;
}

void apply_device_placement(const DevicePlacement& placement, at::Device device, Share& share,
                            ShardedTable& features) {
  if (placement.graph) share.copy_to_device(device);
  if (placement.features) features.move_to(device);
  if (placement.device_cache_bytes == 0) return;
  // A node's sampling frequency is roughly proportional to its out-degree.
  const at::Tensor rows_by_degree = share.out_degrees.argsort(/*stable=*/true, 0, /*descending=*/true);
  features.cache_on_device(
      rows_by_degree.slice(0, 0, placement.device_cache_bytes / features.compute_bytes_per_row())
          .to(at::kInt),
      device);
}

std::string describe_device_placement(const DevicePlacement& placement, const Group& group) {
  const Accelerator& gpu = group.accelerator();
  const std::string features = placement.features ? "on the GPU"
                               : placement.device_cache_bytes > 0
                                   ? fmt::format("on the host, with up to {} MiB cached on the GPU",
                                                 ceil_div(placement.device_cache_bytes, kMiB))
                                   : "on the host";
  const std::string collectives = gpu.link           ? "; collectives use NCCL"
                                  : group.size() > 1 ? "; collectives use MPI: " + gpu.mpi_reason
                                                     : "";
  return fmt::format("device: {}; the graph is on the {}, the inputs are {}{}", gpu.name,
                     placement.graph ? "GPU" : "host", features, collectives);
}

}  // namespace shardsage
