#include <shardsage/base/error.h>
#include <shardsage/graph/buffer.h>
#include <shardsage/io/timestamps.h>
#include <shardsage/nn/model.h>
#include <shardsage/nn/precision.h>
#include <shardsage/trainer/embedding/saved_embeddings.h>
#include <shardsage/trainer/make_model.h>
#include <shardsage/trainer/options/share_options.h>
#include <shardsage/trainer/planning/device_placement.h>
#include <shardsage/trainer/predict.h>
#include <shardsage/trainer/prediction/link_predictions.h>
#include <shardsage/trainer/prediction/node_predictions.h>
#include <shardsage/trainer/prediction/prediction_input.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/run/named_tensors.h>
#include <shardsage/trainer/run/run_directory.h>
#include <shardsage/trainer/run/store_provider.h>
#include <shardsage/trainer/run/tensor_file.h>

namespace shardsage {
namespace {

IfExists get_existing_file_policy(const PredictOptions& options) {
  return options.overwrite ? IfExists::replace : IfExists::fail;
}

void check_prediction_path(const PredictOptions& options, const ModelMetadata& metadata) {
  const Path extension = options.out.extension();
  require(extension == ".npy" || extension == ".csv" || extension == ".parquet",
          "{} must end in .npy, .csv or .parquet, but is {}", "out"_option, options.out.string());
  std::vector<Path> inputs = options.input.list_paths();
  std::ranges::copy(metadata.options.input.list_paths(), std::back_inserter(inputs));
  inputs.insert(inputs.end(), {options.only, options.pairs, options.candidates});
  // The output may also be inside the directory of a different run.
  for (const Path& run : {options.run, absolute(options.out).parent_path()})
    std::ranges::copy(RunDirectory(run).list_run_files(), std::back_inserter(inputs));
  check_output_path(options.out, get_existing_file_policy(options), inputs);
  const Path directory = absolute(options.out).parent_path();
  require(!options.out.filename().string().starts_with(kCheckpointEmbeddingsPrefix) ||
              !RunDirectory(directory).contains_run(),
          "the name {} is reserved for the run's checkpoints", options.out.string());
  for (const Path& data : {options.input.data, metadata.options.input.data}) {
    require(
        !is_directory(data) || !equivalent(data, directory) ||
            !would_read_new_file(data, options.out.filename()),
        "{} would be taken as part of the input {} when that is read again: write it to another directory",
        options.out.string(), data.string());
  }
}

void require_finite_outputs(const Path& run, const at::Tensor& outputs) {
  require(std::isfinite(outputs.sum().item<float>()),
          "the model of {} produces outputs that are not finite: its training diverged, or the features "
          "are far outside their range in training",
          run.string());
}

// Loads the model's tensors from `saved`, and returns the others, which are the task's.
NamedTensors load_model_weights(Model& model, NamedTensors saved, const ModelMetadata& metadata) {
  const NamedTensors weights = get_state_tensors(model);
  NamedTensors task_weights;
  if (metadata.options.has_edge_examples()) {
    task_weights = saved;
    std::erase_if(task_weights, [&](const auto& entry) { return weights.contains(entry.first); });
    std::erase_if(saved, [&](const auto& entry) { return task_weights.contains(entry.first); });
  }
  copy_tensors(weights, saved);
  return task_weights;
}

void check_prediction_options(const PredictOptions& options, const ModelMetadata& metadata) {
  check_link_prediction_options(options, metadata);
  require(options.at.empty() || metadata.options.is_temporal || metadata.options.is_link_task(),
          "{} requires a model that samples in time, and that of {} does not", "at"_option,
          options.run.string());
  require(options.node_type.empty() || !metadata.options.has_edge_examples() ||
              !requests_link_predictions(options, metadata),
          "{} has no effect: the edge type gives the node types", "node-type"_option);
  require(metadata.options.has_edge_examples() || !options.embeddings || metadata.shape.layers > 1,
          "a model with one layer has no hidden layer to output as embeddings");
}

ShareOptions make_prediction_share_options(const PredictOptions& options, const ModelMetadata& metadata,
                                           const Manifest& manifest) {
  ShareOptions share_options = make_share_options(metadata.options, manifest);
  share_options.neighbor_input_indices = false;
  if (metadata.options.has_edge_examples())
    set_link_prediction_share_options(share_options, options, metadata, manifest);
  return share_options;
}

ShardedTable load_inputs(const SharedStore& store, const Share& share, const NodeNames& names,
                         const ModelMetadata& metadata, const RunDirectory& directory) {
  const auto load_normalized_features = [&] {
    return normalize(load_features(store), share.ownership, metadata.normalization);
  };
  if (!metadata.has_node_embeddings) return load_normalized_features();
  const NodeEmbeddings embeddings = load_saved_embeddings(store.group(), share, names, metadata, directory);
  if (share.manifest.node_types.size() == 1) return embeddings.table();
  ShardedTable inputs = load_normalized_features();
  embeddings.insert_into(inputs);
  return inputs;
}

Time resolve_prediction_time(const PredictOptions& options, const ModelMetadata& metadata,
                             const Manifest& manifest) {
  if (!metadata.options.is_temporal) return kNoTime;
  return get_prediction_time(options, manifest);
}

}  // namespace

void predict(const Group& group, const PredictOptions& options, const ModelFactory& factory) {
  reuse_all_buffers();
  const RunDirectory directory(options.run);
  require(group.rank() > 0 || exists(directory.get_model_path()),
          "{} has no model.safetensors: it is not a finished run", options.run.string());
  const TensorFile saved = read_tensor_file(group, directory.get_model_path());
  ModelMetadata metadata = parse_model_metadata(saved.description, saved.format_version);
  metadata.options.gpu_mib = options.gpu_mib;
  set_precision(Precision::fp32);
  require(!metadata.custom || factory,
          "{} contains a custom model, which only the program that defines it can run", options.run.string());
  check_prediction_options(options, metadata);
  if (group.rank() == 0) {
    directory.require_same_run(directory.get_model_path(), metadata.run_id);
    check_prediction_path(options, metadata);
  }
  const at::NoGradGuard no_grad;
  const std::shared_ptr<Model> model = make_model(metadata, factory, group.device());
  const NamedTensors task_weights = load_model_weights(*model, saved.tensors, metadata);

  // Other ranks may lack access to the files, so only rank 0 resolves the input.
  const std::optional<InputOptions> input =
      group.rank() == 0 ? resolve_prediction_input(options, metadata) : std::nullopt;
  // New data are partitioned in the output's directory, which is more likely than /tmp to have enough free
  // space.
  std::optional<TemporaryDirectory> temporary;
  if (input) temporary.emplace(absolute(options.out).parent_path());
  const bool float16 =
      metadata.options.float16 || (metadata.float16_features && input && !Store::exists(input->data));
  const ProvidedStore provided =
      options.input.list_paths().empty()
          ? ProvidedStore{options.run / metadata.store}
          : provide_store(group, {input.value_or(InputOptions()), temporary ? *temporary / "store" : Path(),
                                  float16, options.quiet});
  const SharedStore store(group, provided.path);
  if (group.rank() == 0) check_store_compatibility(store.manifest(), metadata, provided.path, input);
  group.barrier();
  Share share(store, make_prediction_share_options(options, metadata, store.manifest()));
  const NodeNames names = group.rank() == 0 ? Store(provided.path).read_names() : NodeNames();
  const bool has_edge_examples = metadata.options.has_edge_examples();
  ModelRunner runner(group, share, metadata.options, *model,
                     metadata.shape.layers - (options.embeddings && !has_edge_examples ? 1 : 0), [&] {
                       ShardedTable inputs = load_inputs(store, share, names, metadata, directory);
                       apply_device_placement(plan_device_placement(group, share, inputs, metadata),
                                              group.device(), share, inputs);
                       return inputs;
                     });
  runner.set_output_check(std::bind_front(require_finite_outputs, options.run));
  const PredictionContext context{.group = group,
                                  .options = options,
                                  .metadata = metadata,
                                  .store = store,
                                  .share = share,
                                  .runner = runner,
                                  .task_weights = task_weights,
                                  .names = names,
                                  .if_exists = get_existing_file_policy(options),
                                  .time = resolve_prediction_time(options, metadata, share.manifest)};
  if (has_edge_examples && requests_link_predictions(options, metadata))
    return write_link_predictions(context);
  write_node_predictions(context);
}

}  // namespace shardsage
