#include <ATen/ops/stack.h>
#include <shardsage/base/error.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/sampler/distributed/input_order.h>
#include <shardsage/sampler/link/key_positions.h>
#include <shardsage/trainer/prediction/edge_predictions.h>
#include <shardsage/trainer/prediction/prediction_input.h>
#include <shardsage/trainer/tasks/edge_history.h>
#include <shardsage/trainer/tasks/edge_scoring.h>

#include <cmath>

namespace shardsage {
namespace {

constexpr int64_t kPairChunkRows = 1 << 16;

LinkSampler make_prediction_sampler(const PairModel& model, const Events& events) {
  const PredictionContext& context = model.context;
  const ModelMetadata& metadata = context.metadata;
  HistoryLabels labels;
  if (metadata.options.has_edge_labels) labels = {metadata.label_names, metadata.label_scaling};
  return {context.share, model.target,
          make_event_history(context.group, context.share, metadata.options, events, labels)};
}

// Collective. `ids` has the shape n x 2.
at::Tensor score_embedded_pairs(const PairModel& model, const at::Tensor& ids) {
  constexpr int64_t kChunkElements = 1 << 20;
  const PredictionContext& context = model.context;
  const at::Tensor outputs = context.runner.run_exact().cpu();
  const ShardedTable embeddings(context.share.ownership, {{}, {outputs}}, outputs.size(1));
  at::Tensor scores = allocate_pooled({ids.size(0), 1});
  for_each_chunk(
      context.group, ids.size(0), ceil_div(kChunkElements, outputs.size(1)), [&](int64_t begin, int64_t end) {
        const at::Tensor rows = embeddings.fetch(context.group, ids.slice(0, begin, end).flatten()).tensor();
        scores.slice(0, begin, end).copy_(model.scorer.score_groups(rows, 2));
      });
  return scores;
}

// Collective. Takes rank 0's pairs of input indices and their times, and returns their outputs there.
at::Tensor score_pairs(const PairModel& model, const at::Tensor& pairs, const at::Tensor& times) {
  const PredictionContext& context = model.context;
  const Group& group = context.group;
  const TrainOptions& options = context.metadata.options;
  const at::Tensor indices = make_range(0, pairs.size(0));
  const AllToAllPlan plan(group, indices.remainder(group.size()));
  const at::Tensor ids =
      InputIndexMap(group, context.share).find_ids(group, plan.send(pairs).flatten()).view({-1, 2});
  if (!options.has_edge_labels && !options.is_temporal)
    return plan.reply({{}, {score_embedded_pairs(model, ids)}}).values[0];
  const Examples examples{all_reduce_scalar(group, pairs.size(0)), plan.send(indices).to(at::kLong),
                          ids.select(1, 1).contiguous(), ids.select(1, 0).contiguous(),
                          options.is_temporal ? plan.send(times) : at::Tensor()};
  const LinkSampler sampler = make_prediction_sampler(
      model, options.is_temporal ? list_events(group, context.share, model.target) : Events());
  return plan
      .reply(
          {{},
           {score_sampled_edges(group, context.runner, model.scorer, sampler, examples, options.batch_size)}})
      .values[0];
}

NodeList read_listed_pairs(const PairModel& model) {
  const PredictionContext& context = model.context;
  const Manifest& manifest = context.share.manifest;
  NodeListColumns columns = select_list_columns(context.options, context.metadata);
  columns.types = {get_type_range(manifest, model.target.source_type),
                   get_type_range(manifest, model.target.destination_type)};
  columns.allow_unknown_ids = true;
  NodeList list = read_node_rows(context.options.pairs, context.names, manifest.node_count, 2, columns);
  require(list.times.empty() || context.options.at.empty(),
          "{} has a column of times, so {} has no effect: omit it, or pass {}",
          context.options.pairs.string(), "at"_option, "time-column"_option.with_value("none"));
  if (list.times.empty()) list.times.resize(list.nodes[0].size(), context.time);
  return list;
}

void report_unknown_ids(const PredictOptions& options, const NodeList& list, int64_t known_count) {
  const int64_t unknown_count = std::ssize(list.nodes[0]) - known_count;
  if (unknown_count == 0) return;
  const std::string& example = list.unknown_ids[list.unknown_ids[0].empty() ? 1 : 0].begin()->second;
  require(known_count > 0, "no pair in {} has two ids that are in the graph; '{}', for example, is not",
          options.pairs.string(), example);
  fmt::println(stderr,
               "{} of {} pairs have an id that is not in the graph, such as '{}', and get no prediction",
               unknown_count, list.nodes[0].size(), example);
}

}  // namespace

void write_listed_pairs(const PairModel& model) {
  const PredictionContext& context = model.context;
  const NodeList list = context.group.rank() == 0 ? read_listed_pairs(model) : NodeList();
  const at::Tensor pairs = at::stack({to_tensor(list.nodes[0]), to_tensor(list.nodes[1])}, 1);
  const at::Tensor times = to_tensor(list.times);
  const at::Tensor known_rows = find_positions(pairs.ge(0).all(1));
  report_unknown_ids(context.options, list, known_rows.numel());
  const at::Tensor known_outputs =
      score_pairs(model, gather_rows(pairs, known_rows), gather_rows(times, known_rows));
  if (context.group.rank() > 0) return;
  const at::Tensor outputs = allocate_pooled({pairs.size(0), known_outputs.size(1)}).fill_(NAN);
  scatter_rows(outputs, known_rows, known_outputs);
  const bool has_times = context.metadata.options.is_temporal;
  PairOutput output(model, pairs.size(0), has_times, list.unknown_ids);
  for (int64_t begin = 0; begin < pairs.size(0); begin += kPairChunkRows) {
    const auto slice = [&](const at::Tensor& values) {
      return values.slice(0, begin, begin + kPairChunkRows).contiguous();
    };
    output.append({{slice(pairs.select(1, 0)), slice(pairs.select(1, 1))},
                   slice(outputs),
                   has_times ? slice(times) : at::Tensor()});
  }
  output.finish();
}

void write_edge_labels(const PairModel& model) {
  const PredictionContext& context = model.context;
  const Group& group = context.group;
  const Share& share = context.share;
  const Events events = list_events(group, share, model.target);
  require(events.edge_indices.defined(),
          "the graph's edges have no labels, features or times, so duplicates were merged: list the edges to "
          "predict with {}",
          "pairs"_option);
  const LinkSampler sampler = make_prediction_sampler(model, events);
  const at::Tensor splits = find_labeled_splits(events);
  const at::Tensor outputs = allocate_pooled({events.size(), std::ssize(context.metadata.label_names)});
  for (const Split split : {Split::none, Split::train, Split::valid, Split::test}) {
    const at::Tensor rows = find_positions(splits.eq(static_cast<int>(split)));
    scatter_rows(
        outputs, rows,
        score_sampled_edges(group, context.runner, model.scorer, sampler,
                            make_event_examples(group, events, rows), context.metadata.options.batch_size));
  }

  const auto [positions, order] = find_sorted_positions(group, events.edge_indices).sort();
  const auto position = as_span<const int64_t>(positions);
  const int64_t edge_count = all_reduce_scalar(group, events.size());
  std::optional<PairOutput> output;
  if (group.rank() == 0) output.emplace(model, edge_count, events.times.defined());
  for (int64_t begin = 0; begin < edge_count; begin += kPairChunkRows) {
    const int64_t first = std::ranges::lower_bound(position, begin) - position.begin();
    const int64_t last = std::ranges::lower_bound(position, begin + kPairChunkRows) - position.begin();
    const at::Tensor rows = order.slice(0, first, last).to(at::kInt);
    const AllToAllPlan to_rank_zero(group, rows.new_zeros(rows.sizes()));
    const at::Tensor received_order =
        to_rank_zero.send(positions.slice(0, first, last)).argsort().to(at::kInt);
    const auto send = [&](const at::Tensor& values) {
      return gather_rows(to_rank_zero.send(values), received_order);
    };
    const auto send_input_indices = [&](const at::Tensor& ids) {
      return send(fetch_values(group, share, share.input_indices, gather_rows(ids, rows)));
    };
    const PairRows chunk{{send_input_indices(events.sources), send_input_indices(events.destinations)},
                         send(gather_rows(outputs, rows)),
                         events.times.defined() ? send(gather_rows(events.times, rows)) : at::Tensor()};
    if (output) output->append(chunk);
  }
  if (output) output->finish();
}

}  // namespace shardsage
