#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_cholesky.h>
#include <ATen/ops/mm.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/nn/model.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>
#include <shardsage/trainer/embedding/spectral_initialization.h>
#include <shardsage/trainer/inference/inference.h>
#include <shardsage/trainer/tasks/metrics.h>

namespace shardsage {
namespace {

constexpr int kSubspaceIterations = 30;
// A positive self weight favors the smooth eigenvectors over those whose sign alternates between neighbors.
constexpr float kSelfWeight = 0.1;
constexpr double kStandardDeviation = 0.5;

// Sums the neighbors' rows and divides by degree + degree_offset. Without the offset, all leading
// eigenvectors would be localized on small components and dangling paths.
class Diffusion : public Model {
 public:
  explicit Diffusion(int degree_offset) : degree_offset_(degree_offset) {}

  at::Tensor layer(int64_t /*index*/, const Graph& block, const Rows& input) override {
    return aggregate(
        block, input,
        {.destination_scale = compute_inverse_degrees(block, degree_offset_),
         .self_term = SelfTerm::added,
         .self_scale = allocate_pooled({block.num_dst()}, at::kFloat, block.device()).fill_(kSelfWeight)});
  }

  BlockRequirements get_block_requirements(int64_t /*index*/) override {
    return {.unique_sources = false, .ids = false, .degrees = false, .edge_features = false};
  }

 private:
  int degree_offset_;
};

// Collective. The matrix M for which `embeddings` x M has orthonormal columns over all ranks.
at::Tensor compute_orthonormalizer(const Group& group, const at::Tensor& embeddings) {
  const at::Tensor gram = all_reduce_float64(group, embeddings.t().mm(embeddings));
  // Regularizes the Gram matrix, which is singular if there are fewer nodes than columns.
  gram.diagonal().add_(1e-4 * gram.diagonal().mean().item<double>());
  return at::linalg_cholesky(gram).inverse().t().to(at::kFloat);
}

// The local partition with the reverse of each edge added. Subspace iteration needs a symmetric graph: on a
// directed acyclic one it amplifies rounding errors until the result depends on the number of ranks.
Share add_reverse_edges(const Group& group, const Share& share) {
  constexpr int64_t kChunkEdges = 1 << 22;
  std::vector<at::Tensor> destinations{
      expand_indptr(share.adjacency.indptr, share.adjacency.indices.numel())};
  std::vector<at::Tensor> sources{share.adjacency.indices};
  for_each_chunk(group, share.adjacency.indices.numel(), kChunkEdges, [&](int64_t begin, int64_t end) {
    const OwnerExchange exchange(group, share.ownership, share.adjacency.indices.slice(0, begin, end));
    sources.push_back(exchange.send(share.to_node_ids(destinations[0].slice(0, begin, end))));
    destinations.push_back(exchange.get_requested_rows());
  });
  Share symmetric = share;
  static_cast<LocalEdges&>(symmetric) = {
      coo_to_csr(at::cat(destinations), at::cat(sources), share.ownership.node_count)};
  symmetric.edge_weight_mode = EdgeWeights::none;
  symmetric.manifest.directed_edge_count *= 2;
  return symmetric;
}

}  // namespace

void initialize_spectral_embeddings(const Group& group, const Share& local_partition,
                                    const at::Tensor& embeddings) {
  const Share share =
      local_partition.manifest.directed ? add_reverse_edges(group, local_partition) : local_partition;
  const int64_t dimension = embeddings.size(1);
  Diffusion diffusion(ceil_div(share.manifest.directed_edge_count, share.manifest.node_count));
  const Inference inference(group, share, 1, make_range(0, share.ownership.node_count));
  const auto diffuse = [&] {
    return inference.run(diffusion, {share.ownership, {{}, {embeddings}}, dimension});
  };
  at::Tensor out = embeddings;
  for (int i = 0; i < kSubspaceIterations; ++i) {
    const at::Tensor next = diffuse();
    at::mm_out(out, next, compute_orthonormalizer(group, next));
  }
  // One more diffusion step scales each direction by its eigenvalue.
  embeddings.copy_(diffuse());
  embeddings.div_(embeddings.norm(2, {1}, /*keepdim=*/true).add_(1e-12))
      .mul_(kStandardDeviation * std::sqrt(dimension));
}

}  // namespace shardsage
