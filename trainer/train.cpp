#include <shardsage/base/error.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/graph/buffer.h>
#include <shardsage/nn/model.h>
#include <shardsage/nn/precision.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/make_model.h>
#include <shardsage/trainer/model_inputs.h>
#include <shardsage/trainer/options/defaults.h>
#include <shardsage/trainer/options/resume.h>
#include <shardsage/trainer/options/share_options.h>
#include <shardsage/trainer/options/validation.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/run/node_arrays.h>
#include <shardsage/trainer/run/store_provider.h>
#include <shardsage/trainer/train.h>
#include <shardsage/trainer/trainer.h>

namespace shardsage {
namespace {

// After a symbolic link, ".." is not the lexical parent.
Path make_absolute(const Path& path) {
  return std::ranges::count(path, Path("..")) > 0 ? weakly_canonical(absolute(path))
                                                  : absolute(path).lexically_normal();
}

// Collective. Validates and broadcasts rank 0's options. Input paths are made absolute, so that the saved
// options are valid from any working directory.
TrainOptions broadcast_options(const Group& group, TrainOptions options) {
  for (Path* path :
       {&options.input.data, &options.input.edges, &options.input.nodes, &options.input.features}) {
    if (!path->empty()) *path = make_absolute(*path);
  }
  if (group.rank() == 0) validate_train_options(options);
  const auto [values, explicit_options] =
      nlohmann::json::parse(
          group.broadcast(
              group.rank() == 0 ? nlohmann::json::array({options, options.explicit_options}).dump() : ""))
          .get<std::pair<nlohmann::json, std::set<std::string>>>();
  from_json(values, options);
  options.explicit_options = explicit_options;
  options.input.label_kind = get_required_label_kind(options);
  return options;
}

// Whether this job is a restart of the command that created the run. It then resumes the run, regardless of
// TrainOptions::resume.
bool is_restart(const nlohmann::json& config) {
  const char* launch_id = std::getenv(kLaunchIdVariable);
  return launch_id != nullptr && config.contains(config_keys::kLaunchId) &&
         config[config_keys::kLaunchId] == launch_id;
}

// Collective. Reads the checkpoint to resume from, if there is one, and copies the options
// that it has resolved into `options`.
std::optional<Checkpoint> find_checkpoint(const Group& group, const RunDirectory& directory,
                                          TrainOptions& options) {
  const bool found = group.rank() == 0 && options.resume && exists(directory.get_checkpoint_path());
  if (group.broadcast(found ? "found" : "").empty()) return {};
  Checkpoint checkpoint = read_checkpoint(group, directory.get_checkpoint_path());
  const ModelMetadata& metadata = checkpoint.metadata;
  if (group.rank() == 0) directory.require_same_run(directory.get_checkpoint_path(), metadata.run_id);
  inherit_saved_options(options, metadata.options);
  options.input.label_kind = get_required_label_kind(options);
  options.input.inherit_unchanged_options(metadata.options.input);
  check_resumable(metadata.options, options);
  return checkpoint;
}

// Whether to resume from the run's store, because an input file no longer exists or because its columns were
// encoded by an earlier release's rules. Otherwise the files are read again so that changes are detected.
bool should_reuse_run_store(const RunDirectory& directory, const Checkpoint& checkpoint,
                            const TrainOptions& options) {
  const nlohmann::json& encoding = checkpoint.metadata.encoding;
  const bool has_unversioned_encoding =
      encoding.is_object() && !encoding.empty() && !encoding.contains("version");
  return Store::exists(directory.get_store_path()) &&
         nlohmann::json(options.input) == nlohmann::json(checkpoint.metadata.options.input) &&
         (has_unversioned_encoding ||
          !std::ranges::all_of(options.input.list_paths(), [](const Path& path) { return exists(path); }));
}

// The local rows of the nodes that exist before the validation period, by their own time or else by having an
// edge then. Undefined, for all rows, if the graph has no such period.
at::Tensor find_training_period_rows(const Share& share) {
  const Time valid_from = share.manifest.valid_from;
  if (valid_from == kNoTime || !share.edge_times.defined()) return {};
  const auto node_times = as_span<const Time>(share.node_times);
  const auto edge_times = as_span<const Time>(share.edge_times);
  const auto indptr = as_span<const int64_t>(share.adjacency.indptr);
  const auto out_degrees = as_span<const int32_t>(share.out_degrees);
  return find_positions(share.ownership.node_count, [&](int64_t row) {
    if (!node_times.empty() && node_times[row] != kNoTime) return node_times[row] < valid_from;
    return out_degrees[row] > 0 ||
           std::any_of(edge_times.begin() + indptr[row], edge_times.begin() + indptr[row + 1],
                       [&](Time time) { return time < valid_from; });
  });
}

Normalization choose_normalization(const Group& group, const Share& share, const TrainOptions& options,
                                   const ShardedTable& features) {
  if (options.normalize_features == FeatureNormalization::columns)
    return standardize_columns(group, features, find_training_period_rows(share));
  return {.rows = options.normalize_features == FeatureNormalization::rows};
}

std::optional<NodeEmbeddings> make_node_embeddings(const Group& group, const Share& share,
                                                   const TrainOptions& options) {
  const int64_t dimension = get_embedding_dimension(options, share.manifest);
  if (dimension == 0) return {};
  return std::optional<NodeEmbeddings>(
      std::in_place, group, share, list_embedding_types(options, share.manifest), dimension, options.seed);
}

// The path of a store inside the run directory is saved as a relative one, so that the directory can be
// moved.
std::string get_saved_store_path(const RunDirectory& directory, const ProvidedStore& store) {
  std::error_code ignored;
  const bool is_in_run_directory =
      store.writer || equivalent(store.path, directory.get_store_path(), ignored);
  return is_in_run_directory ? directory.get_store_path().filename() : store.path;
}

nlohmann::json make_config(const Group& group, const ModelMetadata& metadata) {
  nlohmann::json config = metadata.options;
  config["ranks"] = group.size();
  config["device"] = group.device().is_cpu() ? "cpu" : "cuda";
  config[config_keys::kHostCount] = std::set(group.hosts().begin(), group.hosts().end()).size();
  config[config_keys::kRunId] = metadata.run_id;
  if (const char* launch_id = std::getenv(kLaunchIdVariable)) config[config_keys::kLaunchId] = launch_id;
  return config;
}

nlohmann::json train_in_directory(const Group& group, const RunDirectory& directory, TrainOptions options,
                                  const ModelFactory& factory) {
  const std::optional<Checkpoint> checkpoint = find_checkpoint(group, directory, options);
  const bool reuse_run_store =
      group.rank() == 0 && checkpoint && should_reuse_run_store(directory, *checkpoint, options);
  ProvidedStore provided = provide_store(
      group, {reuse_run_store ? InputOptions{.data = directory.get_store_path()} : options.input,
              directory.get_store_path(), options.float16, options.quiet});
  const SharedStore store(group, provided.path);
  const Manifest& manifest = store.manifest();
  require(!checkpoint || checkpoint->metadata.fingerprint == manifest.fingerprint,
          "cannot resume: the graph, features, labels or split are not those that the run began with");
  const TrainOptions defaults = apply_defaults(options, manifest);
  if (!checkpoint) reject_ineffective_options(options, defaults, manifest, static_cast<bool>(factory));

  Share share(store, make_share_options(options, manifest));
  const std::unique_ptr<Task> task = make_task({group, share, options, provided.path, store});
  std::optional<NodeEmbeddings> embeddings = make_node_embeddings(group, share, options);
  const std::vector<int32_t> embedding_types = list_embedding_types(options, manifest);
  std::string row_order_trailer;
  if (embeddings && group.rank() == 0) {
    directory.require_embeddings_writable();
    row_order_trailer = make_row_order_trailer(manifest, Store(provided.path).read_names(), embedding_types);
  }
  ShardedTable features =
      embeddings && manifest.node_types.size() == 1 ? embeddings->table() : load_features(store);
  // The spectrum of a graph with times depends on its later edges.
  if (embeddings && !checkpoint && !options.is_link_task() && !options.is_temporal)
    embeddings->initialize_from_spectrum();
  const ExampleInfo labels = get_label_info(options, manifest);
  const ModelMetadata metadata{.options = options,
                               .shape = make_stack_shape(options, manifest, task->get_output_dimension()),
                               .custom = static_cast<bool>(factory),
                               .has_node_embeddings = embeddings.has_value(),
                               .normalization = checkpoint
                                                    ? checkpoint->metadata.normalization
                                                    : choose_normalization(group, share, options, features),
                               .label_scaling = task->get_label_scaling(),
                               .label_kind = labels.label_kind,
                               .label_names = labels.label_names,
                               .encoding = manifest.encoding,
                               .store = get_saved_store_path(directory, provided),
                               .fingerprint = manifest.fingerprint,
                               .structure_hash = manifest.structure_hash,
                               .edge_split_given = manifest.arrays.contains(arrays::kEdgeSplits),
                               .directed = manifest.directed,
                               .run_id = checkpoint && !checkpoint->metadata.run_id.empty()
                                             ? checkpoint->metadata.run_id
                                             : compute_run_id(options, manifest.fingerprint),
                               .float16_features = manifest.feature_format == FeatureFormat::float16,
                               .node_types = manifest.node_types,
                               .edge_types = manifest.edge_types,
                               .embedding_types = embedding_types};
  features = normalize(std::move(features), share.ownership, metadata.normalization);
  if (embeddings) embeddings->insert_into(features);
  const std::shared_ptr<Model> model = make_model(metadata, factory, group.device());
  Trainer trainer({group, directory, metadata, share, features, *task, *model,
                   embeddings ? &*embeddings : nullptr, row_order_trailer},
                  checkpoint);

  // An earlier run's files are replaced only after every rank has passed all checks.
  group.barrier();
  if (group.rank() == 0) directory.begin_run(make_config(group, metadata), checkpoint.has_value());
  if (provided.writer) provided.writer->commit();
  provided.writer.reset();
  return trainer.run();
}

}  // namespace

nlohmann::json train(const Group& group, const TrainOptions& requested_options, const ModelFactory& factory) {
  reuse_all_buffers();
  TrainOptions options = broadcast_options(group, requested_options);
  set_precision(options.precision);
  const RunDirectory directory(options.out);
  if (group.rank() > 0) return train_in_directory(group, directory, options, factory);
  const RunLock lock(options.out);
  if (is_restart(directory.read_config())) {
    options.resume = true;
    options.overwrite = false;
  }
  directory.check_usable(options);
  if (lock.is_enforced()) directory.remove_stale_files();
  return train_in_directory(group, directory, options, factory);
}

}  // namespace shardsage
