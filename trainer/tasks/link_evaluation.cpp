#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>
#include <shardsage/base/random_streams.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/link/edge_split.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/edge_scoring.h>
#include <shardsage/trainer/tasks/link_defaults.h>
#include <shardsage/trainer/tasks/link_evaluation.h>
#include <shardsage/trainer/tasks/metrics.h>
#include <shardsage/trainer/tasks/ranking_evaluation.h>

namespace shardsage {
namespace {

constexpr int64_t kRankingNegativeCount = 100;
// Limits rejection sampling, since a nearly complete graph has too few non-edges to find one for each edge.
constexpr int kMaxNonEdgeAttempts = 100;

// Collective. roc_auc, average_precision, hits@K and the binary cross-entropy.
nlohmann::json compare_scores(const Group& group, const TrainOptions& options, const Scorer& scorer,
                              const at::Tensor& positive_scores, const at::Tensor& negative_scores) {
  const at::Tensor scores = at::cat({positive_scores, negative_scores});
  nlohmann::json metrics = compute_ranking_metrics(
      group, scores, make_range(0, scores.numel(), scores.device()).lt(positive_scores.numel()),
      std::array{10, 20, 50, 100, static_cast<int>(options.link.metric_cutoff)});
  const at::Tensor losses = at::softplus(
      at::cat({scorer.compute_logits(positive_scores).neg(), scorer.compute_logits(negative_scores)}));
  metrics["loss"] = all_reduce_float64(group, losses.sum(at::kDouble)).item<double>() /
                    all_reduce_scalar(group, scores.numel());
  return metrics;
}

struct HeldOutEdge {
  InputIndex source;
  InputIndex destination;
  RandomKey key;
};

// The local held-out edges in `split`. A symmetric edge gets a random direction.
std::vector<HeldOutEdge> list_held_out_edges(const Share& share, const TargetRelation& target, Split split,
                                             uint64_t seed) {
  const auto indptr = as_span<const int64_t>(share.held_out.adjacency.indptr);
  const auto sources = as_span<const InputIndex>(share.held_out.neighbor_input_indices);
  const auto splits = as_span<const uint8_t>(share.held_out.edge_splits);
  const auto input_indices = as_span<const InputIndex>(share.input_indices);
  const EdgeRelations relations(share.held_out);
  std::vector<HeldOutEdge> edges;
  for (size_t row = 0; row < input_indices.size(); ++row) {
    for (int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
      if (static_cast<Split>(splits[entry]) != split ||
          !target.is_example(relations[entry], sources[entry], input_indices[row]))
        continue;
      HeldOutEdge& edge =
          edges.emplace_back(sources[entry], input_indices[row],
                             RandomKey(seed).derive(sources[entry]).derive(input_indices[row]));
      if (target.is_symmetric && edge.key.derive(streams::kDirection).uniform_int(2) == 1)
        std::swap(edge.source, edge.destination);
    }
  }
  return edges;
}

// Samples uniformly from the nodes of `type` except the endpoints of `edge`.
InputIndex sample_ranking_negative(const HeldOutEdge& edge, int64_t sample_index, const NodeTypeInfo& type) {
  const bool excludes_source =
      edge.source >= type.first_input_index && edge.source < type.first_input_index + type.node_count;
  const int64_t count = type.node_count - (excludes_source ? 2 : 1);
  if (count <= 0) return excludes_source ? edge.source : edge.destination;
  auto input_index = static_cast<InputIndex>(
      type.first_input_index +
      edge.key.derive(streams::kRankingCandidates).derive(sample_index).uniform_int(count));
  if (excludes_source && input_index >= std::min(edge.source, edge.destination)) ++input_index;
  if (input_index >= (excludes_source ? std::max(edge.source, edge.destination) : edge.destination))
    ++input_index;
  return input_index;
}

// Whether each edge is ranked among all candidates, instead of among kRankingNegativeCount random ones.
bool ranks_all_candidates(const TaskInputs& inputs, const TargetRelation& target) {
  const LinkMetric metric = inputs.options.link.metric;
  if (is_ranking_metric(metric)) return true;
  return metric != LinkMetric::mrr && inputs.options.scorer != ScorerKind::mlp &&
         (target.is_bipartite() || inputs.share.manifest.valid_negative_edge_count > 0);
}

class StaticLinkEvaluation : public LinkEvaluation {
 public:
  StaticLinkEvaluation(const TaskInputs& inputs, const TargetRelation& target, Split split)
      : group_(inputs.group),
        share_(inputs.share),
        options_(inputs.options),
        target_(target),
        split_(split),
        edges_(list_held_out_edges(share_, target_, split, options_.input.split_seed)),
        edge_count_(all_reduce_scalar(group_, std::ssize(edges_))) {
    if (options_.eval_every == 0) return;
    index_map_.emplace(group_, share_);
    non_edges_ = load_negative_edges(inputs.shared_store, split);
    given_negative_count_ = all_reduce_scalar(group_, non_edges_.size(0));
    if (given_negative_count_ == 0) non_edges_ = sample_non_edges();
    if (ranks_all_candidates(inputs, target_))
      ranking_.emplace(group_, share_, target_, split, options_.input.split_seed);
  }

  int64_t count_edges() const override { return edge_count_; }

  std::vector<std::string> list_notes() const override {
    const char* name = split_ == Split::valid ? "valid" : "test";
    std::vector<std::string> lines;
    if (given_negative_count_ > 0)
      lines.push_back(fmt::format("{} negatives: {} given pairs", name, given_negative_count_));
    if (ranking_ && ranking_->get_source_fraction() < 1)
      lines.push_back(fmt::format("{} ranking: a random {:.3g}% of the sources", name,
                                  100 * ranking_->get_source_fraction()));
    return lines;
  }

  nlohmann::json evaluate(ModelRunner& runner, const Scorer& scorer) const override {
    const at::NoGradGuard no_grad;
    const at::Tensor outputs = compute_embeddings(runner);
    const ShardedTable embeddings(share_.ownership, {{}, {outputs}}, outputs.size(1));
    const at::Device device = outputs.device();
    const auto score_groups = [&](const at::Tensor& ids, int64_t group_size) {
      return scorer.score_groups(embeddings.fetch(group_, ids).tensor(), group_size);
    };
    const auto compute_chunk_size = [&](int64_t group_size) {
      return ceil_div(device.is_cpu() ? 1 << 20 : 1 << 26, group_size * outputs.size(1));
    };

    double reciprocal_rank_sum = 0;
    const int64_t group_size = 2 + (ranking_ ? 0 : kRankingNegativeCount);
    const at::Tensor positive_scores = allocate_pooled({std::ssize(edges_)}, at::kFloat, device);
    for_each_chunk(
        group_, std::ssize(edges_), compute_chunk_size(group_size), [&](int64_t begin, int64_t end) {
          const at::Tensor input_indices =
              list_ranking_nodes(std::span(edges_).subspan(begin, end - begin), group_size);
          const at::Tensor scores = score_groups(index_map_->find_ids(group_, input_indices), group_size);
          positive_scores.slice(0, begin, end).copy_(scores.select(1, 0));
          if (!ranking_) reciprocal_rank_sum += sum_reciprocal_ranks(scores);
        });
    const at::Tensor negative_scores = allocate_pooled({non_edges_.size(0)}, at::kFloat, device);
    for_each_chunk(group_, negative_scores.numel(), compute_chunk_size(2), [&](int64_t begin, int64_t end) {
      negative_scores.slice(0, begin, end)
          .copy_(score_groups(non_edges_.slice(0, begin, end).flatten(), 2).flatten());
    });

    nlohmann::json metrics = compare_scores(group_, options_, scorer, positive_scores, negative_scores);
    if (ranking_) {
      metrics.update(ranking_->evaluate(scorer, outputs.cpu(), options_.link.metric_cutoff));
    } else {
      metrics["mrr"] = all_reduce_scalar(group_, reciprocal_rank_sum) / edge_count_;
    }
    return metrics;
  }

 private:
  at::Tensor compute_embeddings(ModelRunner& runner) const {
    if (split_ == Split::valid || !uses_validation_edges(target_)) return runner.run_exact();
    const Share share = restore_validation_edges(group_, share_);
    return runner.with_share(share).run_exact();
  }

  // For each edge, the input indices of its source, its destination and its negative destinations.
  at::Tensor list_ranking_nodes(std::span<const HeldOutEdge> edges, int64_t group_size) const {
    const NodeTypeInfo& type = share_.manifest.node_types[target_.destination_type];
    return tabulate<InputIndex>(edges.size() * group_size, [&](int64_t i) {
      const HeldOutEdge& edge = edges[i / group_size];
      const int64_t column = i % group_size;
      return column == 0   ? edge.source
             : column == 1 ? edge.destination
                           : sample_ranking_negative(edge, column, type);
    });
  }

  // Collective. For each edge, samples uniform pairs of the endpoints' types until one has two different
  // nodes and is not an edge.
  at::Tensor sample_non_edges() const {
    const std::array types{share_.manifest.node_types[target_.source_type],
                           share_.manifest.node_types[target_.destination_type]};
    std::vector<at::Tensor> found{allocate_pooled({0, 2}, at::kInt)};
    at::Tensor pending = make_range(0, std::ssize(edges_));
    for (int attempt = 0; attempt < kMaxNonEdgeAttempts && all_reduce_scalar(group_, pending.numel()) > 0;
         ++attempt) {
      const auto edge = as_span<const Row>(pending);
      const at::Tensor input_indices = tabulate<InputIndex>(2 * edge.size(), [&](int64_t i) {
        const RandomKey key = edges_[edge[i / 2]].key.derive(streams::kNonEdge).derive(2 * attempt + i % 2);
        return types[i % 2].first_input_index + key.uniform_int(types[i % 2].node_count);
      });
      const at::Tensor pairs = index_map_->find_ids(group_, input_indices).view({pending.numel(), 2});
      const at::Tensor sources = pairs.select(1, 0).contiguous();
      const at::Tensor destinations = pairs.select(1, 1).contiguous();
      const at::Tensor is_rejected = has_edges_between(group_, share_, target_, sources, destinations)
                                         .logical_or(sources.eq(destinations));
      found.push_back(pairs.index_select(0, is_rejected.logical_not().nonzero().flatten()));
      pending = pending.masked_select(is_rejected);
    }
    return at::cat(found);
  }

  const Group& group_;
  const Share& share_;
  const TrainOptions& options_;
  TargetRelation target_;
  Split split_;
  // Local to this rank, like non_edges_.
  std::vector<HeldOutEdge> edges_;
  int64_t edge_count_;
  int64_t given_negative_count_ = 0;
  // n x 2 node ids.
  at::Tensor non_edges_;
  std::optional<InputIndexMap> index_map_;
  std::optional<RankingEvaluation> ranking_;
};

class TemporalLinkEvaluation : public LinkEvaluation {
 public:
  TemporalLinkEvaluation(const TaskInputs& inputs, Examples events, LinkSampler sampler)
      : group_(inputs.group),
        options_(inputs.options),
        events_(std::move(events)),
        sampler_(std::move(sampler)) {}

  int64_t count_edges() const override { return events_.global_count; }

  nlohmann::json evaluate(ModelRunner& runner, const Scorer& scorer) const override {
    const at::Tensor scores = score_sampled_edges(group_, runner, scorer, sampler_, events_,
                                                  options_.batch_size, RandomKey(options_.input.split_seed));
    return compare_scores(group_, options_, scorer, scores.select(1, 0), scores.select(1, 1));
  }

 private:
  const Group& group_;
  const TrainOptions& options_;
  Examples events_;
  LinkSampler sampler_;
};

}  // namespace

std::unique_ptr<LinkEvaluation> make_static_link_evaluation(const TaskInputs& inputs,
                                                            const TargetRelation& target, Split split) {
  return std::make_unique<StaticLinkEvaluation>(inputs, target, split);
}

std::unique_ptr<LinkEvaluation> make_temporal_link_evaluation(const TaskInputs& inputs, Examples events,
                                                              LinkSampler sampler) {
  return std::make_unique<TemporalLinkEvaluation>(inputs, std::move(events), std::move(sampler));
}

}  // namespace shardsage
