#include <fmt/format.h>
#include <shardsage/base/random.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/ranking_candidates.h>
#include <shardsage/trainer/tasks/ranking_evaluation.h>

#include <cmath>

namespace shardsage {
namespace {

// The sample of the sources is the largest that keeps within these bounds on the expected number of scores,
// of comparisons and of edges, but has about kMinRankedSources.
constexpr double kMaxRankingScores = 1 << 28;
constexpr double kMaxRankingComparisons = 0x1p32;
constexpr double kMaxRankedEdges = 1 << 20;
constexpr double kMinRankedSources = 1000;
constexpr int64_t kRankingBlockElements = 1 << 23;

// Calls visit(edge, row) for each held-out edge of `split`, in both directions if it is symmetric.
void for_each_ranked_edge(const Share& share, const TargetRelation& target, Split split, const auto& visit) {
  const auto indptr = as_span<const int64_t>(share.held_out.adjacency.indptr);
  const auto splits = as_span<const uint8_t>(share.held_out.edge_splits);
  const EdgeRelations relations(share.held_out);
  for (Row row = 0; row < share.ownership.node_count; ++row) {
    for (int64_t edge = indptr[row]; edge < indptr[row + 1]; ++edge) {
      if (static_cast<Split>(splits[edge]) == split && relations[edge] == target.forward) visit(edge, row);
    }
  }
}

// Collective. `source_ids` has the source of each local edge to rank.
double choose_source_fraction(const Group& group, const Share& share, const at::Tensor& source_ids,
                              double candidate_count) {
  const OwnerExchange exchange(group, share.ownership, source_ids);
  const auto source_count =
      all_reduce_scalar<double>(group, unique_with_inverse(exchange.get_requested_rows()).ids.numel());
  const auto edge_count = all_reduce_scalar<double>(group, source_ids.numel());
  if (edge_count == 0) return 1;
  const double affordable =
      std::min({kMaxRankingScores / candidate_count / source_count,
                kMaxRankingComparisons / candidate_count / edge_count, kMaxRankedEdges / edge_count});
  return std::min(1.0, std::max(affordable, kMinRankedSources / source_count));
}

// Collective. The distinct `keys` of all ranks, ascending.
std::vector<int64_t> gather_sorted_keys(const Group& group, std::vector<int64_t> keys) {
  keys.resize(all_reduce_scalar(group, std::ssize(keys), ReduceOp::max), -1);
  const at::Tensor gathered = group.all_gather(to_tensor(keys));
  keys.clear();
  std::ranges::copy_if(as_span<const int64_t>(gathered), std::back_inserter(keys),
                       [](int64_t key) { return key >= 0; });
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return keys;
}

// The number of `scores` above `threshold`, where a tie counts as a half and NaN does not count.
double count_higher_scores(std::span<const float> scores, float threshold) {
  uint32_t count = 0;
  for (const float score : scores) count += (score > threshold ? 1 : 0) + (score >= threshold ? 1 : 0);
  return count / 2.0;
}

}  // namespace

RankingEvaluation::RankingEvaluation(const Group& group, const Share& share, const TargetRelation& target,
                                     Split split, uint64_t seed)
    : group_(group), share_(share), candidate_rows_(find_type_rows(share, target.destination_type)) {
  const auto sources = as_span<const NodeId>(share.held_out.adjacency.indices);
  const auto source_input_indices = as_span<const InputIndex>(share.held_out.neighbor_input_indices);
  std::vector<NodeId> source_ids;
  for_each_ranked_edge(share, target, split,
                       [&](int64_t edge, Row /*row*/) { source_ids.push_back(sources[edge]); });
  source_fraction_ = choose_source_fraction(group, share, to_tensor(source_ids),
                                            share.manifest.node_types[target.destination_type].node_count);

  constexpr int64_t kSourceStride = int64_t{1} << 32;
  std::vector<int64_t> keys;
  for_each_ranked_edge(share, target, split, [&](int64_t edge, Row row) {
    if (RandomKey(seed).derive(source_input_indices[edge]).uniform_real() < source_fraction_)
      keys.push_back(sources[edge] * kSourceStride + share.ownership.first_id + row);
  });
  keys = gather_sorted_keys(group, std::move(keys));
  const UniqueIds unique_sources =
      unique_with_inverse(tabulate<NodeId>(keys.size(), [&](int64_t i) { return keys[i] / kSourceStride; }));
  sources_ = unique_sources.ids;
  targets_ = coo_to_csr(unique_sources.inverse,
                        tabulate<NodeId>(keys.size(), [&](int64_t i) { return keys[i] % kSourceStride; }),
                        sources_.numel());
  excluded_ = find_excluded_candidates(share, target, sources_, candidate_rows_, split);
}

// For each of targets_.indices, the float64 number of ranked candidates with a higher score. The targets'
// scores come from the same matrix as the other candidates', so that rounding cannot break ties.
at::Tensor RankingEvaluation::count_higher_candidates(const Scorer& scorer,
                                                      const at::Tensor& embeddings) const {
  const at::Tensor source_embeddings =
      fetch_from_owners(group_, share_.ownership, {{}, {embeddings}}, sources_).values[0];
  const at::Tensor candidates = gather_rows(embeddings, candidate_rows_);
  const int64_t column_count = candidate_rows_.numel();
  const at::Tensor target_columns = IdHashMap(share_.to_node_ids(candidate_rows_)).find(targets_.indices);
  const at::Tensor target_scores = allocate_pooled({targets_.entry_count()}).zero_();
  at::Tensor higher_counts = allocate_pooled({targets_.entry_count()}, at::kDouble);
  const auto indptr = as_span<const int64_t>(targets_.indptr);
  const auto target_column = as_span<const Row>(target_columns);
  const auto target_score = as_span<float>(target_scores);
  const auto higher_count = as_span<double>(higher_counts);
  const auto excluded_indptr = as_span<const int64_t>(excluded_.indptr);
  const auto excluded_column = as_span<const Row>(excluded_.indices);
  constexpr int64_t kMinBlockSize = 16;
  const int64_t block_size = std::max(
      kMinBlockSize, kRankingBlockElements / all_reduce_scalar(group_, column_count + 1, ReduceOp::max));
  for (int64_t begin = 0; begin < sources_.numel(); begin += block_size) {
    const int64_t end = std::min(sources_.numel(), begin + block_size);
    const at::Tensor scores = scorer.score_all_pairs(source_embeddings.slice(0, begin, end), candidates);
    const auto get_scores = [&, values = as_span<float>(scores)](int64_t source) {
      return values.subspan((source - begin) * column_count, column_count);
    };
    for (int64_t source = begin; source < end; ++source) {
      for (int64_t i = indptr[source]; i < indptr[source + 1]; ++i) {
        if (target_column[i] >= 0) target_score[i] = get_scores(source)[target_column[i]];
      }
      for (int64_t i = excluded_indptr[source]; i < excluded_indptr[source + 1]; ++i)
        get_scores(source)[excluded_column[i]] = NAN;
    }
    group_.all_reduce(target_scores.slice(0, indptr[begin], indptr[end]));
    parallel_tasks(end - begin, [&](int64_t offset) {
      for (int64_t i = indptr[begin + offset]; i < indptr[begin + offset + 1]; ++i)
        higher_count[i] = count_higher_scores(get_scores(begin + offset), target_score[i]);
    });
  }
  group_.all_reduce(higher_counts);
  return higher_counts;
}

nlohmann::json RankingEvaluation::evaluate(const Scorer& scorer, const at::Tensor& embeddings,
                                           int64_t cutoff) const {
  const at::Tensor higher_counts = count_higher_candidates(scorer, embeddings);
  const auto indptr = as_span<const int64_t>(targets_.indptr);
  double recall_sum = 0;
  double ndcg_sum = 0;
  double reciprocal_rank_sum = 0;
  for (int64_t source = 0; source < sources_.numel(); ++source) {
    const auto counts =
        as_span<double>(higher_counts).subspan(indptr[source], indptr[source + 1] - indptr[source]);
    std::ranges::sort(counts);
    double gain = 0;
    double ideal_gain = 0;
    for (int64_t i = 0; i < std::ssize(counts); ++i) {
      reciprocal_rank_sum += 1 / (1 + counts[i]);
      if (i < cutoff) ideal_gain += 1 / std::log2(i + 2);
      // In a top-K list, the source's better targets precede this one too.
      const double position = counts[i] + i;
      if (position >= cutoff) continue;
      recall_sum += 1.0 / counts.size();
      gain += 1 / std::log2(position + 2);
    }
    ndcg_sum += gain / ideal_gain;
  }
  const double source_count = std::max<int64_t>(1, sources_.numel());
  return {{fmt::format("recall@{}", cutoff), recall_sum / source_count},
          {fmt::format("ndcg@{}", cutoff), ndcg_sum / source_count},
          {"filtered_mrr", reciprocal_rank_sum / std::max<int64_t>(1, targets_.entry_count())}};
}

}  // namespace shardsage
