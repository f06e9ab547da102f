#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/stack_plan.h>
#include <shardsage/trainer/model_inputs.h>
#include <shardsage/trainer/options/option_table.h>
#include <shardsage/trainer/options/validation.h>

#include <cmath>

namespace shardsage {
namespace {

using nlohmann::json;

void validate_task(const TrainOptions& options) {
  const bool is_link_task = options.is_link_task();
  require(is_link_task || options.scorer == ScorerKind::automatic || options.scorer == ScorerKind::dot,
          "{} is for {}", "scorer"_option.with_value(fmt::to_string(options.scorer)),
          "task"_option.with_value("link"));
  require(is_link_task || options.negatives == 1, "{} is for {}", "negatives"_option,
          "task"_option.with_value("link"));
  require_between("negatives"_option, options.negatives, 1, 1000);
  require(!is_link_task || options.class_weights == ClassWeights::none,
          "{} is for classification, not link prediction", "class-weights"_option);
  require(options.label_transform == LabelTransform::none ||
              get_required_label_kind(options) == LabelKind::numbers,
          "{} is for {}, not {}", "label-transform"_option, "task"_option.with_value("regression"),
          options.task);
  require_between("node-vectors"_option, options.node_vectors, 1, 1 << 16);
}

}  // namespace

void require_between(OptionName name, std::optional<int64_t> value, int64_t min_value, int64_t max_value) {
  if (value)
    require(*value >= min_value && *value <= max_value, "{} must be from {} to {}, not {}", name, min_value,
            max_value, *value);
}

void validate_train_options(const TrainOptions& options) {
  visit_options(options, [](const OptionInfo& info, const auto& field) {
    if constexpr (std::is_same_v<decltype(field), const double&>) {
      require(std::isfinite(field) && field >= 0, "{} must be a finite, non-negative number, not {}",
              OptionName{info.name}, field);
    }
  });
  for (const json input = options.input; const auto& [name, value] : input.items()) {
    const std::string text = value.dump(-1, ' ', false, json::error_handler_t::replace);
    require(text == value.dump(-1, ' ', false, json::error_handler_t::ignore),
            "the value of {} is not UTF-8, which a run's config.json needs: rename {}",
            name == "data" ? "DATA"_option : OptionName{name}, text);
  }
  validate_task(options);
  parse_fanout(options.fanout);
  require_between("warmup-steps"_option, options.warmup_steps, 0);
  require(options.lr_schedule == LrSchedule::constant || options.epochs || options.max_steps,
          "{} needs {} or {} to define its last step",
          "lr-schedule"_option.with_value(fmt::to_string(options.lr_schedule)), "epochs"_option,
          "max-steps"_option);
  require(options.stack.dropout < 1, "{} must be below 1, not {}", "dropout"_option, options.stack.dropout);
  require(options.stack.feat_drop < 1, "{} must be below 1, not {}", "feat-drop"_option,
          options.stack.feat_drop);
  require(options.ema_decay < 1, "{} must be below 1, not {}", "ema-decay"_option, options.ema_decay);
  require_between("hidden"_option, options.stack.hidden, 1, 1 << 16);
  require(!options.embedding_types.empty(), "{} must not be empty", "embedding-types"_option);
  require_between("batch-size"_option, options.batch_size, 1);
  require_between("epochs"_option, options.epochs, 0);
  require_between("max-steps"_option, options.max_steps, 0);
  require_between("eval-every"_option, options.eval_every, 0, 1 << 20);
  require_between("patience"_option, options.patience, 1, 1 << 20);
  require_between("checkpoint-every"_option, options.checkpoint_every, 1);
  require_between("cache-mib"_option, options.cache_mib, 0);
  require_between("gpu-mib"_option, options.gpu_mib, 0);
  require_between("prefetch"_option, options.prefetch, 0, 64);
  const bool is_gcn = options.stack.model == LayerKind::gcn;
  require(!is_gcn || options.edge_weights != EdgeWeights::sampling,
          "{} assumes uniform sampling: use {}, not sampling", "model"_option.with_value("gcn"),
          "edge-weights"_option.with_value("messages"));
  require(!(options.overwrite && options.resume), "{} and {} are mutually exclusive", "overwrite"_option,
          "resume"_option);
}

void validate_options_for_graph(const TrainOptions& options, const Manifest& manifest) {
  validate_stack_options(options.stack);
  require(options.sampler != SamplerKind::recent || options.is_temporal,
          "{} requires a graph with times: see {}", "sampler"_option.with_value("recent"),
          "time-column"_option);
  require(options.sampler != SamplerKind::recent || options.edge_weights != EdgeWeights::sampling,
          "{} and {} are mutually exclusive", "sampler"_option.with_value("recent"),
          "edge-weights"_option.with_value("sampling"));
  require(options.sampler != SamplerKind::labor ||
              (!options.is_temporal && std::ranges::none_of(manifest.edge_types, &EdgeTypeInfo::is_event)),
          "{} does not support graphs with times, edge labels or edge features",
          "sampler"_option.with_value("labor"));
}

void reject_ineffective_options(const TrainOptions& options, const TrainOptions& defaults,
                                const Manifest& manifest, bool has_custom_model) {
  const json values = options;
  const json task_defaults = defaults;
  const json generic_defaults = TrainOptions();
  const auto reject_unless = [&](bool applies, std::initializer_list<const char*> names,
                                 std::string_view reason) {
    for (const char* name : names) {
      require(applies || values[name] == task_defaults[name] || values[name] == generic_defaults[name],
              "{} has no effect: {}", OptionName{name}, reason);
    }
  };
  const bool has_embeddings = get_embedding_dimension(options, manifest) > 0;
  const bool uses_features = count_used_features(options, manifest) > 0;
  reject_unless(has_embeddings, {"vector-lr", "node-vectors"},
                options.embedding_types == "none"
                    ? fmt::format("no node embeddings are learned; see {}", "embedding-types"_option)
                    : fmt::format("the graph has features, so no node embeddings are learned; see {}",
                                  "node-vectors"_option));
  const char* unused_features_reason = has_embeddings
                                           ? "this run learns node embeddings instead of using features"
                                           : "the graph has no node features";
  reject_unless(uses_features, {"normalize-features", "float16", "features"}, unused_features_reason);
  reject_unless(uses_features || options.input.feature_columns == std::vector<std::string>{"none"},
                {"feature-columns"}, unused_features_reason);
  const std::vector<int64_t> fanout = parse_fanout(options.fanout);
  const bool is_sampled = std::ranges::count(fanout, kAllNeighbors) < std::ssize(fanout);
  const std::string not_sampled_reason = fmt::format("{} takes all neighbors", "fanout"_option);
  reject_unless(is_sampled, {"sampler"}, not_sampled_reason);
  reject_unless(is_sampled || options.edge_weights != EdgeWeights::sampling, {"edge-weights"},
                not_sampled_reason);
  if (has_custom_model) return;
  const std::string one_layer_reason =
      fmt::format("{} lists one layer, so there is no hidden layer", "fanout"_option);
  const StackShape shape = make_stack_shape(options, manifest, /*output_dimension=*/1);
  validate_stack(options.stack, shape);
  const bool has_hidden_layer = fanout.size() > 1 || has_output_head(options.stack, shape);
  reject_unless(has_hidden_layer || !shape.is_plain() || options.has_edge_examples(), {"hidden"},
                one_layer_reason);
  reject_unless(has_hidden_layer, {"dropout", "norm"}, one_layer_reason);
  reject_unless(
      fanout.size() > 2 || (fanout.size() > 1 && has_output_head(options.stack, shape)), {"residual"},
      fmt::format("it applies from the second hidden layer on, so {} must list at least three layers",
                  "fanout"_option));
}

}  // namespace shardsage
