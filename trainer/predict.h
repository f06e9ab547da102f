#pragma once

#include <shardsage/comm/job.h>
#include <shardsage/ingest/ingest.h>
#include <shardsage/trainer/model_factory.h>

namespace shardsage {

// The value of PredictOptions::at for a time just after the latest row of the graph.
inline constexpr std::string_view kLatestTime = "latest";

struct PredictOptions {
  Path run;
  // A .npy, .csv or .parquet file.
  Path out;
  // The graph or store to predict on. By default, the store that the run was trained on.
  InputOptions input;
  // A file of node ids, and optionally their times. By default, all nodes.
  Path only;
  // The type of the nodes to predict. By default, the labeled type, or all types for a model of edges.
  std::string node_type;
  // Outputs the last hidden layer instead of the predictions.
  bool embeddings = false;
  // For a link model: a file of node pairs to score, or the number of new links to predict for each node.
  // With neither, a link model outputs embeddings.
  Path pairs;
  int64_t top = 0;
  // A file of the node ids that `top` ranks. By default, all nodes of the destination type.
  Path candidates;
  // For a model trained with times: the time of the predictions, as a date, a Unix time or kLatestTime. The
  // last is the default, except that a model trained on nodes at their own times predicts each at its own
  // time.
  std::string at;
  // For a link model: passes messages along held-out edges too. By default they are excluded, as in
  // evaluation.
  bool all_edges = false;
  // See TrainOptions::gpu_mib.
  std::optional<int64_t> gpu_mib;
  bool quiet = false;
  // Lets `out` replace an existing file.
  bool overwrite = false;
};

// Implements `shardsage predict`. Collective; only rank 0 needs access to the files.
void predict(const Group& group, const PredictOptions& options, const ModelFactory& factory = {});

}  // namespace shardsage
