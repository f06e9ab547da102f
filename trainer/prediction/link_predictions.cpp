#include <shardsage/base/error.h>
#include <shardsage/io/timestamps.h>
#include <shardsage/trainer/prediction/edge_predictions.h>
#include <shardsage/trainer/prediction/link_predictions.h>
#include <shardsage/trainer/prediction/link_recommendations.h>
#include <shardsage/trainer/tasks/link_defaults.h>

namespace shardsage {

void check_link_prediction_options(const PredictOptions& options, const ModelMetadata& metadata) {
  const TrainOptions& trained = metadata.options;
  require(trained.is_link_task() ||
              (options.top == 0 && !options.all_edges && (trained.has_edge_labels || options.pairs.empty())),
          "{}, {} and {} require a run trained with {}, and {} is not one", "pairs"_option, "top"_option,
          "all-edges"_option, "task"_option.with_value("link"), options.run.string());
  require(options.top == 0 || options.out.extension() != ".npy",
          "{} writes a table, so {} must end in .csv or .parquet", "top"_option, "out"_option);
  if (!trained.has_edge_examples() || !requests_link_predictions(options, metadata)) return;
  if (options.top > 0 || !options.pairs.empty()) return;
  require(options.only.empty(), "{} lists nodes, but the model predicts edge labels: list edges with {}",
          "only"_option, "pairs"_option);
  require(options.at.empty(), "each edge of the graph is predicted at its own time, so {} requires {}",
          "at"_option, "pairs"_option);
}

Time get_prediction_time(const PredictOptions& options, const Manifest& manifest) {
  return options.at.empty() || options.at == kLatestTime ? get_time_after_all_rows(manifest)
                                                         : parse_time(options.at);
}

void set_link_prediction_share_options(ShareOptions& share_options, const PredictOptions& options,
                                       const ModelMetadata& metadata, const Manifest& manifest) {
  require(!options.all_edges || !manifest.is_temporal(),
          "{} has no effect: on a graph with times, all earlier edges pass messages", "all-edges"_option);
  require(options.at.empty() || manifest.is_temporal(), "{} requires a graph with times", "at"_option);
  if (!share_options.edge_split_seed) return;
  if (manifest.is_temporal()) {
    share_options.edge_split.end_time = get_prediction_time(options, manifest);
    return;
  }
  const TargetRelation target = find_target_relation(metadata.options, manifest);
  if (uses_validation_edges(target)) share_options.edge_split.first_split = Split::test;
  // The random edge split applies only to the training graph. Another graph has held-out edges only if it
  // comes with an edge split.
  const bool has_edge_split =
      manifest.arrays.contains(arrays::kEdgeSplits) ||
      (manifest.structure_hash == metadata.structure_hash && !metadata.edge_split_given);
  // Recommendations skip the known edges, so those cannot leak into their own scores.
  const bool recommends = options.top > 0 && target.is_bipartite();
  if (options.all_edges || recommends || !has_edge_split) share_options.edge_split_seed.reset();
}

bool requests_link_predictions(const PredictOptions& options, const ModelMetadata& metadata) {
  return options.top > 0 || !options.pairs.empty() ||
         (metadata.options.has_edge_labels && !options.embeddings);
}

void write_link_predictions(const PredictionContext& context) {
  const PairModel model(context);
  if (context.options.top > 0) return write_top_links(model);
  if (!context.options.pairs.empty()) return write_listed_pairs(model);
  write_edge_labels(model);
}

}  // namespace shardsage
