#include <shardsage/base/error.h>
#include <shardsage/base/output_file.h>
#include <shardsage/comm/collectives.h>
#include <shardsage/nn/model.h>
#include <shardsage/trainer/lr_schedule.h>
#include <shardsage/trainer/make_model.h>
#include <shardsage/trainer/options/share_options.h>
#include <shardsage/trainer/planning/fetching.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/run/named_tensors.h>
#include <shardsage/trainer/run/tensor_file.h>
#include <shardsage/trainer/tasks/metrics.h>
#include <shardsage/trainer/trainer.h>

namespace shardsage {
namespace {

constexpr double kCheckpointSeconds = 300;
constexpr int64_t kDefaultPatience = 5;
// Early stopping counts at least this many steps for each evaluation, since an epoch of a small graph is only
// a step or two.
constexpr int64_t kMinStepsPerEvaluation = 20;

// The extra scalars of a step's all-reduce. kSquaredNorm is reduced with only the node embeddings' squared
// gradient norm; the model's is added afterwards.
enum StepScalar { kLoss, kCheckpointRequests, kStopRequests, kSquaredNorm };

// Whether prefetching is on by default. The prefetch thread communicates over MPI, so feature rows that can
// be sent directly between GPUs are fetched by the main thread instead.
bool should_prefetch(const Group& group, const DevicePlacement& placement) {
  if (group.device().is_cpu()) return group.spans_hosts();
  return group.size() == 1 || !group.accelerator().link || !placement.features;
}

// A typed table leaves out its embeddings when it is prefetched or cached.
bool has_constant_inputs(const TrainingContext& context) {
  return context.embeddings == nullptr || context.features.is_typed();
}

LoaderOptions make_loader_options(const TrainingContext& context, const DevicePlacement& placement,
                                  int64_t first_step) {
  const TrainOptions& options = context.metadata.options;
  SamplerOptions sampler =
      make_sampler_options(options, context.model, context.metadata.shape.layers, context.features);
  // An embedding row is sent twice in a step, as a value and as a gradient, so duplicate sources are costly.
  sampler.requirements.unique_sources |= context.embeddings != nullptr;
  return {.sampler = sampler,
          .batch_size = options.batch_size,
          .seed = options.seed,
          .prefetch = get_prefetch_depth(options, should_prefetch(context.group, placement)),
          .first_step = first_step,
          .batch_builder = context.task.make_batch_builder(),
          .fetch_features = has_constant_inputs(context)};
}

std::vector<at::Tensor> move_parameters_to_device(const TrainingContext& context) {
  std::vector<at::Tensor> parameters = context.model.parameters();
  for (const auto& [name, parameter] : context.task.parameters()) parameters.push_back(parameter);
  move_in_place(parameters, context.group.device());
  return parameters;
}

}  // namespace

Trainer::Trainer(const TrainingContext& context, const std::optional<Checkpoint>& resume_checkpoint)
    : context_(context),
      options_(context.metadata.options),
      progress_(resume_checkpoint ? resume_checkpoint->progress : Progress()),
      is_resumed_(resume_checkpoint.has_value()),
      log_(context.directory.path()),
      placement_(plan_device_placement(context.group, context.share, context.features, context.metadata)),
      optimizer_(context.group, move_parameters_to_device(context), options_.weight_decay,
                 options_.ema_decay),
      loader_(context.group, context.share, context.features, context.task.list_training_examples(),
              make_loader_options(context, placement_, progress_.step)),
      display_(context.group, options_.quiet, loader_.steps_per_epoch(),
               context.task.get_selection_metric().name),
      runner_(context.group, context.share, options_, context.model, context.metadata.shape.layers,
              [this] { return context_.features; }) {
  for (const std::string& note : list_notes()) display_.print_note(note);
  if (!resume_checkpoint) return;
  copy_tensors(get_weights(), resume_checkpoint->model);
  if (context.embeddings != nullptr)
    context.embeddings->load_state(context.directory.get_checkpoint_embeddings_path(progress_.step),
                                   resume_checkpoint->metadata.embeddings_checksum,
                                   /*with_best=*/has_best_model());
  optimizer_.moments().copy_(resume_checkpoint->moments);
  best_weights_ = resume_checkpoint->best;
  // The checkpoint holds rank 0's traffic counters, which must be counted only once in the sum over ranks.
  if (context.group.rank() > 0)
    progress_.epoch.bytes_sent = progress_.epoch.remote_rows = progress_.epoch.cache_hits = 0;
  display_.print_note(fmt::format("resuming after step {}", progress_.step));
}

nlohmann::json Trainer::run() {
  const StopSignals signals;
  if (context_.group.rank() == 0) {
    const int64_t log_bytes = log_.start(is_resumed_ ? std::optional(progress_.log_bytes) : std::nullopt);
    if (std::exchange(progress_.log_bytes, log_bytes) > log_bytes)
      fmt::println(stderr, "{} was truncated, so it lacks some earlier epochs",
                   log_.get_metrics_path().string());
  }
  const int64_t first_step = progress_.step;
  const int64_t cache_limit = compute_cache_bytes(options_, context_.share.manifest, context_.group.size(),
                                                  context_.group.spans_hosts());
  if (cache_limit > 0 && has_constant_inputs(context_) && !is_finished())
    context_.features.cache_remote_rows(
        context_.group, loader_.find_hot_nodes(cache_limit / context_.features.compute_bytes_per_row()));
  if (context_.embeddings != nullptr && placement_.features)
    context_.embeddings->move_to(context_.group.device(), context_.features);
  apply_device_placement(placement_, context_.group.device(), context_.share, context_.features);

  // On a GPU, results are read one step late, so that the next step is enqueued while the host waits.
  const size_t read_delay = context_.group.device().is_cpu() ? 0 : 1;
  while (!is_finished()) {
    const Stopwatch stopwatch;
    const bool timer_expired =
        !options_.checkpoint_every && checkpoint_stopwatch_.seconds() > kCheckpointSeconds;
    enqueue_step(loader_.next(), {.checkpoint = timer_expired, .stop = signals.received() != 0});
    Requests requests{.checkpoint =
                          options_.checkpoint_every && progress_.step % *options_.checkpoint_every == 0};
    const bool epoch_ended = progress_.step % loader_.steps_per_epoch() == 0;
    read_pending_steps(read_delay, requests);
    if (epoch_ended || requests.checkpoint || requests.stop || is_finished()) read_pending_steps(0, requests);
    progress_.epoch.seconds += stopwatch.seconds();
    display_.show_step(progress_);
    if (epoch_ended) {
      end_epoch(progress_.step / loader_.steps_per_epoch() % std::max<int64_t>(1, options_.eval_every) == 0);
    }
    if (requests.checkpoint || requests.stop) save_checkpoint();
    require(!requests.stop, "stopped by a signal after step {}; {} continues from that step", progress_.step,
            "resume"_option);
  }
  if (progress_.step > first_step) check_final_weights();
  // The checkpoint precedes the final evaluation, which a longer run would not have made at this step.
  save_checkpoint();
  return finish();
}

at::Tensor Trainer::compute_loss(Batch& batch) {
  const Rows inputs =
      context_.embeddings != nullptr
          ? insert_embeddings(batch, context_.embeddings->fetch(std::move(*batch.embedding_route)))
          : batch.features;
  return context_.task.compute_loss(context_.model.forward(batch.blocks, inputs), batch.examples);
}

void Trainer::enqueue_step(Batch batch, Requests local_requests) {
  Stopwatch stopwatch;
  EpochTotals& totals = progress_.epoch;
  NodeEmbeddings* embeddings = context_.embeddings;
  const int64_t initial_bytes_sent = context_.group.traffic().bytes_sent;
  const at::Tensor loss = compute_loss(batch);
  loss.backward(loss.new_full({}, 1.0 / batch.examples.global_count));
  totals.compute_seconds += stopwatch.restart();

  const at::Tensor local_scalars = to_device(
      to_tensor<float>({0, local_requests.checkpoint ? 1.0F : 0.0F, local_requests.stop ? 1.0F : 0.0F, 0}),
      context_.group.device());
  local_scalars[kLoss].copy_(loss.detach());
  if (embeddings != nullptr) local_scalars[kSquaredNorm].copy_(embeddings->collect_gradients());
  const at::Tensor scalars = optimizer_.all_reduce(local_scalars).clone();
  totals.all_reduce_seconds += stopwatch.restart();

  apply_gradients(scalars[kSquaredNorm].add_(optimizer_.compute_squared_norm()));
  pending_steps_.push_back({progress_.step, batch.examples.global_count, PendingRead(scalars)});
  totals.compute_seconds += stopwatch.restart();
  totals.add(batch.cost);
  totals.bytes_sent += context_.group.traffic().bytes_sent - initial_bytes_sent;
}

void Trainer::apply_gradients(const at::Tensor& squared_norm) {
  if (options_.clip_norm > 0) {
    const at::Tensor scale = squared_norm.rsqrt().mul_(options_.clip_norm).clamp_max_(1);
    optimizer_.scale_gradients(scale);
    if (context_.embeddings != nullptr) context_.embeddings->scale_gradients(scale);
  }
  const double factor = compute_lr_factor(options_, progress_.step, loader_.steps_per_epoch());
  optimizer_.update(++progress_.step, factor * options_.lr);
  if (context_.embeddings != nullptr) context_.embeddings->update(factor * options_.vector_lr);
}

void Trainer::read_pending_steps(size_t keep_count, Requests& requests) {
  const Stopwatch stopwatch;
  for (; pending_steps_.size() > keep_count; pending_steps_.pop_front()) {
    const PendingStep& pending = pending_steps_.front();
    const auto scalars = as_span<const float>(pending.scalars.wait_for_result());
    // Weights are saved only after all pending steps have been read, so diverged weights are never saved.
    if (!std::isfinite(scalars[kLoss]) || !std::isfinite(scalars[kSquaredNorm]))
      fail_as_diverged(fmt::format("the loss or its gradient is not finite at step {}", pending.step));
    progress_.epoch.loss += scalars[kLoss];
    progress_.epoch.example_count += pending.example_count;
    requests.checkpoint |= scalars[kCheckpointRequests] > 0;
    requests.stop |= scalars[kStopRequests] > 0;
  }
  progress_.epoch.compute_seconds += stopwatch.seconds();
}

// Checks the loss on one more batch, since no later step would detect that the last update has diverged.
void Trainer::check_final_weights() {
  const at::NoGradGuard no_grad;
  Batch batch = loader_.next();
  context_.model.eval();
  const at::Tensor loss = all_reduce_float64(context_.group, compute_loss(batch));
  context_.model.train();
  if (!std::isfinite(loss.item<double>()))
    fail_as_diverged(fmt::format("the loss is not finite after step {}", progress_.step));
}

nlohmann::json Trainer::validate_model() {
  optimizer_.swap_with_average();
  nlohmann::json metrics = context_.task.evaluate(runner_, Split::valid, /*report=*/nullptr);
  if (!std::isfinite(metrics["loss"].get<double>()))
    fail_as_diverged(fmt::format("the validation loss is not finite after step {}", progress_.step));
  update_best_model(context_.task.get_selection_metric().compute_score(metrics), metrics);
  optimizer_.swap_with_average();
  return metrics;
}

void Trainer::fail_as_diverged(const std::string& cause) {
  if (has_best_model()) save_best_model();
  context_.group.barrier();
  fail("{}: try a lower {}, or {}", cause, "lr"_option, "normalize-features"_option);
}

NamedTensors Trainer::get_weights() const {
  NamedTensors tensors = get_state_tensors(context_.model);
  for (const auto& [name, parameter] : context_.task.parameters()) tensors[name] = parameter.detach();
  return tensors;
}

std::vector<std::string> Trainer::list_notes() const {
  std::vector<std::string> lines = context_.task.list_notes();
  if (context_.share.manifest.edge_feature_count > 0 && context_.metadata.shape.edge_features == 0)
    lines.push_back(fmt::format("edge features: not used by {}",
                                "model"_option.with_value(fmt::to_string(options_.stack.model))));
  if (context_.share.manifest.weighted && options_.edge_weights == EdgeWeights::none)
    lines.push_back(fmt::format("weights: not used; see {}", "edge-weights"_option));
  if (context_.embeddings != nullptr)
    lines.push_back(
        fmt::format("inputs: learnable node embeddings of dimension {}", context_.features.dimension()));
  if (!context_.group.device().is_cpu()) {
    lines.push_back(describe_device_placement(placement_, context_.group));
  } else if (options_.precision != Precision::fp32) {
    lines.push_back(fmt::format("precision: fp32, since {} requires a GPU",
                                "precision"_option.with_value(fmt::to_string(options_.precision))));
  }
  return lines;
}

bool Trainer::is_finished() const {
  const int64_t steps_per_epoch = loader_.steps_per_epoch();
  if (options_.epochs && progress_.step / steps_per_epoch >= *options_.epochs) return true;
  if (options_.max_steps && progress_.step >= *options_.max_steps) return true;
  if ((options_.epochs || options_.max_steps) && !options_.patience) return false;
  const int64_t steps_per_evaluation =
      std::max(kMinStepsPerEvaluation, steps_per_epoch * std::max<int64_t>(1, options_.eval_every));
  return progress_.last_validation_step - progress_.best_step >=
         options_.patience.value_or(kDefaultPatience) * steps_per_evaluation;
}

bool Trainer::can_validate() const {
  return options_.eval_every > 0 && context_.task.count_examples(Split::valid) > 0;
}

void Trainer::end_epoch(bool is_evaluation_due) {
  nlohmann::json record =
      make_epoch_record(context_.group, progress_, ceil_div(progress_.step, loader_.steps_per_epoch()));
  if (const auto key = context_.task.get_throughput_key()) record[*key] = record["seeds_per_s"];
  if (is_evaluation_due && can_validate()) {
    const Stopwatch stopwatch;
    record["valid"] = validate_model();
    record["seconds"]["evaluation"] = stopwatch.seconds();
  } else if (is_evaluation_due) {
    // Without validation, early stopping monitors the training loss, quantized to steps of about one percent.
    update_best_model(std::floor(-100 * std::log(record["train"]["loss"].get<double>() + 1e-3)), {});
  }
  progress_.epoch = {};
  if (context_.group.rank() == 0) progress_.log_bytes = log_.append(record);
  display_.print_epoch(record);
}

void Trainer::update_best_model(double score, const nlohmann::json& metrics) {
  progress_.last_validation_step = progress_.step;
  if (progress_.best_step >= 0 && score <= progress_.best_score) return;
  progress_.best_step = progress_.step;
  progress_.best_score = score;
  progress_.best_metrics = metrics;
  if (!can_validate()) return;
  best_weights_ = clone_tensors(get_weights());
  if (context_.embeddings != nullptr) context_.embeddings->record_best();
}

void Trainer::save_checkpoint() {
  ModelMetadata metadata = context_.metadata;
  if (context_.embeddings != nullptr)
    metadata.embeddings_checksum =
        context_.embeddings->save_state(context_.directory.get_checkpoint_embeddings_path(progress_.step));
  if (context_.group.rank() == 0) {
    log_.sync();
    write_checkpoint(context_.directory.get_checkpoint_path(),
                     {metadata, progress_, get_weights(), best_weights_, optimizer_.moments()});
    context_.directory.remove_other_checkpoint_embeddings(progress_.step);
  }
  // No rank may end the job while rank 0 is still writing.
  context_.group.barrier();
  checkpoint_stopwatch_.restart();
}

// Restores the best validated weights, or else their moving average if there is one, and saves the model.
// Training cannot continue afterwards.
void Trainer::save_best_model() {
  optimizer_.swap_with_average();
  if (has_best_model()) copy_tensors(get_weights(), best_weights_);
  ModelMetadata metadata = context_.metadata;
  if (context_.embeddings != nullptr) {
    context_.embeddings->restore_best();
    metadata.embeddings_checksum =
        context_.embeddings->save(context_.directory.get_embeddings_path(), context_.row_order_trailer);
  }
  if (context_.group.rank() == 0)
    write_tensor_file(context_.directory.get_model_path(), {get_weights(), metadata});
}

nlohmann::json Trainer::finish() {
  if (progress_.epoch.example_count > 0) {
    end_epoch(/*is_evaluation_due=*/true);
  } else if (can_validate() && progress_.last_validation_step != progress_.step) {
    validate_model();
  }
  nlohmann::json summary{{"steps", progress_.step},
                         {"epochs", ceil_div(progress_.step, loader_.steps_per_epoch())},
                         {"model_step", has_best_model() ? progress_.best_step : progress_.step},
                         {"metric", context_.task.get_selection_metric().name},
                         {"ranks", context_.group.size()},
                         {"threads", get_thread_count()}};
  save_best_model();
  if (can_validate()) summary["valid"] = progress_.best_metrics;
  Report report{.config = options_,
                .notes = context_.share.manifest.notes,
                .label_names = context_.metadata.label_names};
  std::ranges::copy(list_notes(), std::back_inserter(report.notes));
  if (options_.eval_every > 0 && context_.task.count_examples(Split::test) > 0)
    summary["test"] = context_.task.evaluate(runner_, Split::test, &report);
  summary["seconds"] = run_stopwatch_.seconds();
  summary["peak_rss_mib"] = measure_peak_rss_mib(context_.group);
  report.summary = summary;
  if (context_.group.rank() > 0) return summary;
  report.name = canonical(context_.directory.path()).filename();
  report.epochs = log_.get_lines();
  log_.sync();
  write_text(context_.directory.get_report_path(), render_report(report));
  // summary.json is written last, since it marks the run as finished.
  write_text(context_.directory.get_summary_path(), summary.dump(2) + "\n");
  return summary;
}

}  // namespace shardsage
