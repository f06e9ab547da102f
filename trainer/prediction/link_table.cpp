#include <shardsage/io/npy_header.h>
#include <shardsage/trainer/prediction/label_columns.h>
#include <shardsage/trainer/prediction/link_table.h>
#include <shardsage/trainer/tasks/link_defaults.h>

#include <charconv>
#include <cmath>

namespace shardsage {
namespace {

constexpr std::array kEndpointNames{"source", "destination"};

// Returns nullopt unless `text` is how an integer is printed.
std::optional<int64_t> parse_integer_id(const std::string& text) {
  int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return std::to_string(value) == text ? std::optional(value) : std::nullopt;
}

// The other losses only order the candidates of a source, or fit no probability.
bool has_probability(const ModelMetadata& metadata) { return metadata.options.link.loss == LinkLoss::bce; }

}  // namespace

PairModel::PairModel(const PredictionContext& prediction_context)
    : context(prediction_context),
      target(find_target_relation(context.metadata.options, context.share.manifest)),
      scorer(context.metadata.options.has_edge_labels
                 ? Scorer(context.metadata.options, std::ssize(context.metadata.label_names))
                 : Scorer(context.metadata.options, target)) {
  copy_tensors(scorer.parameters(), context.task_weights);
}

PairTableWriter::PairTableWriter(const PairModel& model, bool has_times, UnknownIds unknown_ids)
    : model_(model),
      unknown_ids_(std::move(unknown_ids)),
      id_columns_{
          IdColumn(model.context.share.manifest, model.context.names, {model.target.source_type}),
          IdColumn(model.context.share.manifest, model.context.names, {model.target.destination_type})},
      id_specs_{make_id_spec(0), make_id_spec(1)},
      table_(model.context.options.out, make_columns(has_times), model.context.if_exists) {}

ColumnSpec PairTableWriter::make_id_spec(int endpoint) const {
  ColumnSpec spec = id_columns_[endpoint].make_spec(kEndpointNames[endpoint]);
  for (const auto& [row, id] : unknown_ids_[endpoint]) {
    if (!parse_integer_id(id)) spec.type = ColumnType::text;
  }
  return spec;
}

std::vector<ColumnSpec> PairTableWriter::make_columns(bool has_times) const {
  const ModelMetadata& metadata = model_.context.metadata;
  std::vector<ColumnSpec> columns(id_specs_.begin(), id_specs_.end());
  if (metadata.options.has_edge_labels) {
    std::ranges::copy(make_label_columns(metadata), std::back_inserter(columns));
  } else {
    columns.push_back({"score", ColumnType::real});
    if (has_probability(metadata)) columns.push_back({"probability", ColumnType::real});
  }
  if (has_times) columns.push_back({"time"});
  if (model_.context.share.manifest.is_typed())
    columns.insert(columns.end(), {{"source_type"}, {"destination_type"}});
  return columns;
}

ColumnValues PairTableWriter::make_id_values(int endpoint, const at::Tensor& input_indices) const {
  const std::map<int64_t, std::string>& unknown_ids = unknown_ids_[endpoint];
  if (unknown_ids.empty()) return id_columns_[endpoint].make_values(input_indices);
  std::vector<std::string> texts;
  for (int64_t row = row_count_; const InputIndex input_index : as_span<const InputIndex>(input_indices)) {
    texts.push_back(input_index < 0 ? unknown_ids.at(row)
                                    : format_original_id(model_.context.share.manifest, model_.context.names,
                                                         input_index));
    ++row;
  }
  if (id_specs_[endpoint].type == ColumnType::text) return texts;
  std::vector<int64_t> integers(texts.size());
  std::ranges::transform(texts, integers.begin(), [](const std::string& text) { return std::stoll(text); });
  return integers;
}

std::vector<ColumnValues> PairTableWriter::make_prediction_values(const at::Tensor& outputs) const {
  const ModelMetadata& metadata = model_.context.metadata;
  if (!metadata.options.has_edge_labels) {
    std::vector columns{make_real_values(outputs)};
    if (has_probability(metadata))
      columns.push_back(make_real_values(model_.scorer.compute_logits(outputs).sigmoid()));
    return columns;
  }
  std::vector<ColumnValues> columns =
      make_label_values(metadata, reduce_label_outputs(metadata, outputs).contiguous());
  if (auto* labels = std::get_if<std::vector<std::string>>(&columns.front())) {
    const auto values = as_span<const float>(outputs);
    for (size_t row = 0; row < labels->size(); ++row) {
      if (std::isnan(values[row * outputs.size(1)])) (*labels)[row].clear();
    }
  }
  return columns;
}

void PairTableWriter::append(const PairRows& rows) {
  const int64_t count = rows.outputs.size(0);
  std::vector columns{make_id_values(0, rows.endpoints[0]), make_id_values(1, rows.endpoints[1])};
  std::ranges::move(make_prediction_values(rows.outputs), std::back_inserter(columns));
  if (rows.times.defined()) columns.push_back(make_time_values(rows.times));
  if (const Manifest& manifest = model_.context.share.manifest; manifest.is_typed()) {
    for (const int32_t type : {model_.target.source_type, model_.target.destination_type})
      columns.emplace_back(std::vector(count, manifest.node_types[type].name));
  }
  table_.append(columns);
  row_count_ += count;
}

PairOutput::PairOutput(const PairModel& model, int64_t row_count, bool has_times, UnknownIds unknown_ids)
    : model_(model) {
  const ModelMetadata& metadata = model.context.metadata;
  if (model.context.options.out.extension() != ".npy") {
    table_.emplace(model, has_times, std::move(unknown_ids));
  } else if (metadata.options.has_edge_labels) {
    array_bytes_ = make_npy_header("<f4", {row_count, std::ssize(metadata.label_names)});
  } else {
    array_bytes_ = make_npy_header("<f4", {row_count});
  }
}

void PairOutput::append(const PairRows& rows) {
  if (table_) return table_->append(rows);
  const ModelMetadata& metadata = model_.context.metadata;
  const bool is_regression = metadata.options.has_edge_labels && metadata.label_kind == LabelKind::numbers;
  const at::Tensor values =
      (is_regression ? reduce_label_outputs(metadata, rows.outputs) : rows.outputs).contiguous();
  array_bytes_.append(static_cast<const char*>(values.const_data_ptr()), values.nbytes());
}

void PairOutput::finish() {
  if (table_) return table_->finish();
  write_text(model_.context.options.out, array_bytes_, model_.context.if_exists);
}

}  // namespace shardsage
