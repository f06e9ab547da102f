#include <ATen/ops/cat.h>
#include <shardsage/base/error.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/comm/job.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/trainer/prediction/link_predictions.h>
#include <shardsage/trainer/prediction/link_recommendations.h>
#include <shardsage/trainer/prediction/link_top_k.h>
#include <shardsage/trainer/prediction/prediction_input.h>
#include <shardsage/trainer/run/broadcast_vector.h>
#include <shardsage/trainer/tasks/edge_history.h>
#include <shardsage/trainer/tasks/ranking_candidates.h>

namespace shardsage {
namespace {

// Collective. The input indices that the file at `path` lists.
at::Tensor read_typed_nodes(const PredictionContext& context, const Path& path, int32_t node_type,
                            NodeListColumns columns) {
  const Manifest& manifest = context.share.manifest;
  columns.types[0] = get_type_range(manifest, node_type);
  NodeList list;
  if (context.group.rank() == 0) list = read_node_rows(path, context.names, manifest.node_count, 1, columns);
  require(list.times.empty(), "{} has a column of times, but {} ranks at one time: pass {} and {}",
          path.string(), "top"_option, "time-column"_option.with_value("none"), "at"_option);
  return broadcast_vector(context.group, list.nodes[0]);
}

// Removes the `rows` whose nodes are not known before PredictOptions::at. A node without a time or features
// is known from its first edge on.
at::Tensor remove_later_nodes(const PairModel& model, const at::Tensor& rows) {
  const Share& share = model.context.share;
  const Time time = get_prediction_time(model.context.options, share.manifest);
  if (time > share.manifest.max_time) return rows;
  const bool has_features = share.manifest.node_types[model.target.destination_type].feature_count > 0;
  const auto row = as_span<const Row>(rows);
  const auto indptr = as_span<const int64_t>(share.adjacency.indptr);
  const auto node_times = as_span<const Time>(share.node_times);
  const auto edge_times = as_span<const Time>(share.edge_times);
  return gather_rows(rows, find_positions(row.size(), [&](int64_t i) {
                       if (!node_times.empty() && node_times[row[i]] != kNoTime)
                         return node_times[row[i]] <= time;
                       bool is_known = has_features;
                       for (int64_t edge = indptr[row[i]]; !is_known && edge < indptr[row[i] + 1]; ++edge)
                         is_known = edge_times.empty() || edge_times[edge] < time;
                       return is_known;
                     }));
}

// Collective. The local rows to rank, by ascending input index.
at::Tensor select_candidate_rows(const PairModel& model) {
  const PredictionContext& context = model.context;
  const Share& share = context.share;
  at::Tensor rows;
  if (context.options.candidates.empty()) {
    rows = remove_later_nodes(model, find_type_rows(share, model.target.destination_type));
  } else {
    const IdHashMap listed(
        read_typed_nodes(context, context.options.candidates, model.target.destination_type, {}));
    rows = find_positions(listed.find(share.input_indices).ge(0));
  }
  return gather_rows(rows, gather_rows(share.input_indices, rows).argsort().to(at::kInt));
}

// Searches the local candidates for chunks of sources. All calls are collective.
class Recommender {
 public:
  explicit Recommender(const PairModel& model)
      : model_(model), context_(model.context), share_(context_.share), rows_(select_candidate_rows(model)) {
    const TrainOptions& options = context_.metadata.options;
    if (options.is_temporal) {
      history_ = make_event_history(context_.group, share_, options,
                                    list_events(context_.group, share_, model.target));
      candidates_ = embed_at_time(share_.to_node_ids(rows_));
      return;
    }
    embeddings_ = context_.runner.run_exact().cpu();
    candidates_ = gather_rows(embeddings_, rows_);
    if (!model.scorer.is_dot_product()) return;
    blocks_ = pack_candidates(model.scorer.transform_destinations(candidates_));
    candidates_.reset();
  }

  // `ids` are unique and the same on all ranks. The result is complete on rank 0.
  TopKSearch search(const at::Tensor& ids) const {
    TopKSearch result(context_.options.top, gather_rows(share_.input_indices, rows_),
                      find_excluded_candidates(share_, model_.target, ids, rows_,
                                               history_ ? std::nullopt : std::optional(Split::test)));
    const at::Tensor sources =
        history_ ? embed_at_time(ids)
                 : fetch_from_owners(context_.group, share_.ownership, {{}, {embeddings_}}, ids).values[0];
    if (model_.scorer.is_dot_product()) {
      result.add_dot_products(model_.scorer.transform_sources(sources).contiguous(), blocks_);
    } else {
      constexpr int64_t kSourceBlockSize = 16;
      constexpr int64_t kCandidateBlockSize = 1024;
      for_each_chunk(context_.group, rows_.numel(), kCandidateBlockSize, [&](int64_t begin, int64_t end) {
        for (int64_t first = 0; first < ids.numel(); first += kSourceBlockSize) {
          result.add_scores(first, begin,
                            score_block(ids.slice(0, first, first + kSourceBlockSize),
                                        sources.slice(0, first, first + kSourceBlockSize), begin, end));
        }
      });
    }
    result.merge_on_rank_zero(context_.group);
    return result;
  }

 private:
  at::Tensor make_times(int64_t count) const {
    return allocate_pooled({count}, at::kLong).fill_(context_.time);
  }
  at::Tensor embed_at_time(const at::Tensor& ids) const {
    return context_.runner.run_sampled(ids, make_times(ids.numel())).cpu();
  }

  at::Tensor score_block(const at::Tensor& ids, const at::Tensor& sources, int64_t begin, int64_t end) const {
    const int64_t count = ids.numel();
    at::Tensor features;
    if (history_) {
      const at::Tensor destinations = share_.to_node_ids(rows_.slice(0, begin, end)).expand({count, -1});
      features = history_->compute_features(context_.group, at::cat({ids.unsqueeze(1), destinations}, 1),
                                            make_times(count));
    }
    return model_.scorer(sources, candidates_.slice(0, begin, end).expand({count, -1, -1}), features)
        .contiguous();
  }

  const PairModel& model_;
  const PredictionContext& context_;
  const Share& share_;
  at::Tensor rows_;
  std::shared_ptr<const EventHistory> history_;
  // Of all local nodes. Undefined with a history.
  at::Tensor embeddings_;
  // The candidates' embeddings: packed if the score is a dot product, and otherwise as a matrix.
  std::vector<kernels::PackedMatrix> blocks_;
  at::Tensor candidates_;
};

PairRows list_top_rows(const TopKSearch& search, const at::Tensor& input_indices,
                       const at::Tensor& search_rows) {
  std::vector<InputIndex> sources;
  std::vector<InputIndex> destinations;
  std::vector<float> scores;
  for (const Row* row = as_span<const Row>(search_rows).data();
       const InputIndex source : as_span<const InputIndex>(input_indices)) {
    for (const auto [score, input_index] : search.get_sorted_entries(*row++)) {
      sources.push_back(source);
      destinations.push_back(input_index);
      scores.push_back(score);
    }
  }
  return {{to_tensor(sources), to_tensor(destinations)}, to_tensor(scores).unsqueeze(1)};
}

class RankingProgress {
 public:
  RankingProgress(bool quiet, int64_t source_count) : quiet_(quiet), source_count_(source_count) {}

  // Overwrites one line on a terminal, and otherwise prints a line at intervals and at the end.
  void show(int64_t done_count) {
    const bool is_done = done_count == source_count_;
    const bool is_terminal = is_progress_on_terminal();
    if (quiet_ || (!is_done && refresh_stopwatch_.seconds() < (is_terminal ? 0.1 : 5))) return;
    refresh_stopwatch_.restart();
    fmt::print(stderr, "{}ranked {} of {} sources in {:.1f} s{}", is_terminal ? "\r" : "", done_count,
               source_count_, stopwatch_.seconds(), is_terminal && !is_done ? "" : "\n");
  }

 private:
  bool quiet_;
  int64_t source_count_;
  Stopwatch stopwatch_;
  Stopwatch refresh_stopwatch_;
};

}  // namespace

void write_top_links(const PairModel& model) {
  const PredictionContext& context = model.context;
  const PredictOptions& options = context.options;
  const Group& group = context.group;
  const NodeTypeInfo& source_type = context.share.manifest.node_types[model.target.source_type];
  const at::Tensor listed = options.only.empty()
                                ? at::Tensor()
                                : read_typed_nodes(context, options.only, model.target.source_type,
                                                   select_list_columns(options, context.metadata));
  const int64_t source_count = listed.defined() ? listed.numel() : source_type.node_count;
  const Recommender recommender(model);
  const InputIndexMap index_map(group, context.share);
  std::optional<PairTableWriter> table;
  if (group.rank() == 0) table.emplace(model, /*has_times=*/false);
  RankingProgress progress(options.quiet || !table, source_count);
  constexpr int64_t kMaxMergedEntries = 1 << 22;
  const int64_t chunk_size = std::clamp<int64_t>(kMaxMergedEntries / options.top / group.size(), 1,
                                                 model.scorer.is_dot_product() ? 8192 : 256);
  for (int64_t begin = 0; begin < source_count; begin += chunk_size) {
    const int64_t count = std::min(chunk_size, source_count - begin);
    const at::Tensor input_indices = listed.defined()
                                         ? listed.narrow(0, begin, count)
                                         : make_range(source_type.first_input_index + begin, count);
    const UniqueIds sources = unique_with_inverse(index_map.find_ids(group, input_indices));
    const TopKSearch search = recommender.search(sources.ids);
    if (table) table->append(list_top_rows(search, input_indices, sources.inverse));
    progress.show(begin + count);
  }
  if (table) table->finish();
}

}  // namespace shardsage
