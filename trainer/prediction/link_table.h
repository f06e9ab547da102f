#pragma once

#include <shardsage/ingest/tables/node_list.h>
#include <shardsage/trainer/prediction/id_columns.h>
#include <shardsage/trainer/prediction/prediction_context.h>
#include <shardsage/trainer/tasks/scorer.h>

#include <map>

namespace shardsage {

// A loaded model whose examples are edges.
struct PairModel {
  explicit PairModel(const PredictionContext& prediction_context);

  const PredictionContext& context;
  TargetRelation target;
  Scorer scorer;
};

inline InputIndexRange get_type_range(const Manifest& manifest, int32_t node_type) {
  const NodeTypeInfo& type = manifest.node_types[node_type];
  return {type.first_input_index, type.first_input_index + type.node_count};
}

// Predictions for node pairs, on the host.
struct PairRows {
  // The input indices of the sources and of the destinations, with -1 for an id that is not in the graph.
  std::array<at::Tensor, 2> endpoints;
  // A row of Scorer outputs for each pair. It is NaN if an id is unknown.
  at::Tensor outputs;
  // Undefined if the rows have no times.
  at::Tensor times;
};

// For each endpoint, the ids that are not in the graph, by row.
using UnknownIds = std::array<std::map<int64_t, std::string>, 2>;

// Writes the table of PredictOptions::out, on rank 0: source, destination, the prediction, and then the time
// and the node types if there are any. A prediction is a score, or the columns of label_columns.h.
class PairTableWriter {
 public:
  // `model` must outlive the writer.
  PairTableWriter(const PairModel& model, bool has_times, UnknownIds unknown_ids = {});

  void append(const PairRows& rows);
  void finish() { table_.finish(); }

 private:
  std::vector<ColumnSpec> make_columns(bool has_times) const;
  ColumnSpec make_id_spec(int endpoint) const;
  ColumnValues make_id_values(int endpoint, const at::Tensor& input_indices) const;
  std::vector<ColumnValues> make_prediction_values(const at::Tensor& outputs) const;

  const PairModel& model_;
  UnknownIds unknown_ids_;
  std::array<IdColumn, 2> id_columns_;
  std::array<ColumnSpec, 2> id_specs_;
  TableWriter table_;
  int64_t row_count_ = 0;
};

// Writes all predictions to PredictOptions::out, on rank 0. A .npy output contains only the scores, the
// logits or the regression values.
class PairOutput {
 public:
  PairOutput(const PairModel& model, int64_t row_count, bool has_times, UnknownIds unknown_ids = {});

  void append(const PairRows& rows);
  void finish();

 private:
  const PairModel& model_;
  std::optional<PairTableWriter> table_;
  std::string array_bytes_;
};

}  // namespace shardsage
