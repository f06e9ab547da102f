#include <shardsage/base/error.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/trainer/prediction/id_columns.h>
#include <shardsage/trainer/prediction/label_columns.h>
#include <shardsage/trainer/prediction/node_predictions.h>
#include <shardsage/trainer/prediction/node_queries.h>
#include <shardsage/trainer/run/node_arrays.h>

namespace shardsage {
namespace {

NodeSelection select_queried_nodes(const PredictionContext& context, const NodeQueries& queries) {
  if (!queries.input_indices.defined()) return {context.group, context.share, queries.node_types};
  using enum NodeSelection::Duplicates;
  return {context.group, context.share, queries.input_indices, queries.times.defined() ? keep : merge};
}

class NodePredictionWriter {
 public:
  explicit NodePredictionWriter(const PredictionContext& context)
      : context_(context),
        metadata_(context.metadata),
        writes_labels_(!context.options.embeddings && !metadata_.options.has_edge_examples()),
        queries_(resolve_node_queries(context, writes_labels_)),
        selection_(select_queried_nodes(context, queries_)) {}

  void write_array() const {
    // From this dimension on, one write call per row is efficient, and the whole output may not fit in
    // memory.
    constexpr int64_t kMinScatteredDimension = 1024;
    const NodeArrayOutput output{context_.options.out, context_.if_exists,
                                 context_.group.rank() == 0
                                     ? make_row_order_trailer(context_.share.manifest, context_.names,
                                                              queries_.node_types, queries_.input_indices)
                                     : ""};
    const int64_t dimension = metadata_.shape.outputs;
    const bool writes_logits = writes_labels_ && metadata_.label_kind == LabelKind::classes;
    if (!writes_logits || dimension < kMinScatteredDimension) {
      write_node_arrays(output, selection_, {run_model(writes_logits ? OutputReducer() : make_reducer())});
      return;
    }
    ScatteredArrayWriter writer(output, selection_, dimension);
    run_model({dimension, [&](int64_t begin, const at::Tensor& logits) {
                 writer.write_rows(begin, logits.contiguous());
                 return logits.new_empty({logits.size(0), 0});
               }});
    writer.commit();
  }

  void write_table() const {
    const at::Tensor values = run_model(make_reducer());
    if (context_.group.rank() > 0) return selection_.stream_to_rank_zero(values, {});
    const Manifest& manifest = context_.share.manifest;
    const IdColumn ids(manifest, context_.names, queries_.node_types);
    TableWriter table(context_.options.out, make_columns(ids, values.size(1)), context_.if_exists);
    int64_t written_count = 0;
    selection_.stream_to_rank_zero(values, [&](const at::Tensor& input_indices, const at::Tensor& chunk) {
      std::vector columns{ids.make_values(input_indices)};
      if (manifest.is_typed()) columns.push_back(make_type_values(manifest, input_indices));
      if (queries_.times.defined())
        columns.push_back(make_time_values(queries_.times.narrow(0, written_count, chunk.size(0))));
      if (writes_labels_) {
        std::ranges::move(make_label_values(metadata_, chunk), std::back_inserter(columns));
      } else {
        append_real_values(columns, chunk);
      }
      table.append(columns);
      written_count += chunk.size(0);
    });
    table.finish();
  }

 private:
  OutputReducer make_reducer() const {
    if (!writes_labels_) return {};
    return {metadata_.shape.outputs, [this](int64_t /*begin*/, const at::Tensor& outputs) {
              return reduce_label_outputs(metadata_, outputs);
            }};
  }

  // Collective. A row for each of the selection's rows, on the host.
  at::Tensor run_model(const OutputReducer& reducer) const {
    if (!queries_.times.defined()) return context_.runner.run_exact(selection_.rows(), reducer).cpu();
    return context_.runner
        .run_sampled(context_.share.to_node_ids(selection_.rows()),
                     gather_rows(queries_.times, selection_.output_rows()), reducer)
        .cpu();
  }

  std::vector<ColumnSpec> make_columns(const IdColumn& ids, int64_t dimension) const {
    std::vector columns{ids.make_spec("id")};
    if (context_.share.manifest.is_typed()) columns.push_back({"type", ColumnType::text});
    if (queries_.times.defined()) columns.push_back({"time", ColumnType::text});
    if (writes_labels_) {
      std::ranges::move(make_label_columns(metadata_), std::back_inserter(columns));
    } else {
      for (int64_t i = 0; i < dimension; ++i) columns.push_back({fmt::format("e{}", i), ColumnType::real});
    }
    return columns;
  }

  const PredictionContext& context_;
  const ModelMetadata& metadata_;
  bool writes_labels_;
  NodeQueries queries_;
  NodeSelection selection_;
};

}  // namespace

void write_node_predictions(const PredictionContext& context) {
  const NodePredictionWriter writer(context);
  if (context.options.out.extension() == ".npy") return writer.write_array();
  writer.write_table();
}

}  // namespace shardsage
