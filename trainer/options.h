// The training options. Their names match the command-line options and the keys of RUN/config.json.
#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/nn/precision.h>
#include <shardsage/nn/stack_options.h>
#include <shardsage/sampler/sampler_options.h>
#include <shardsage/trainer/tasks/link_options.h>

#include <optional>
#include <set>

namespace shardsage {

enum class TaskKind { automatic, classes, binary, multilabel, regression, link };
template <>
inline constexpr std::array kEnumNames<TaskKind>{"auto",       "classes",    "binary",
                                                 "multilabel", "regression", "link"};

enum class ClassWeights { none, balanced };
template <>
inline constexpr std::array kEnumNames<ClassWeights>{"none", "balanced"};

enum class LabelTransform { none, log };
template <>
inline constexpr std::array kEnumNames<LabelTransform>{"none", "log"};

enum class ScorerKind { automatic, dot, bilinear, mlp, cosine, indefinite };
template <>
inline constexpr std::array kEnumNames<ScorerKind>{"auto", "dot", "bilinear", "mlp", "cosine", "indefinite"};

enum class SamplerKind { uniform, labor, recent };
template <>
inline constexpr std::array kEnumNames<SamplerKind>{"uniform", "labor", "recent"};

enum class FeatureNormalization { none, rows, columns };
template <>
inline constexpr std::array kEnumNames<FeatureNormalization>{"none", "rows", "columns"};

enum class LrSchedule { constant, cosine, linear };
template <>
inline constexpr std::array kEnumNames<LrSchedule>{"constant", "cosine", "linear"};

struct TrainOptions {
  InputOptions input;
  Path out;
  bool overwrite = false;
  bool resume = false;
  bool quiet = false;

  Choice<TaskKind> task = TaskKind::automatic;
  Choice<ClassWeights> class_weights = ClassWeights::none;
  Choice<LabelTransform> label_transform = LabelTransform::none;
  Choice<ScorerKind> scorer = ScorerKind::automatic;
  int64_t negatives = 1;
  LinkOptions link;

  StackOptions stack;
  // The dimension of the learnable node embeddings; by default 128.
  std::optional<int64_t> node_vectors;
  // The node types that get embeddings instead of features: a comma-separated list, "all", "none" or "auto".
  // The last selects the types without features, or all types if there is no such type and `node_vectors` is
  // set.
  std::string embedding_types = "auto";
  // The neighbor count of each layer, as a comma-separated list of integers or "all".
  std::string fanout = "15,10";
  Choice<SamplerKind> sampler = SamplerKind::uniform;
  Choice<EdgeWeights> edge_weights = EdgeWeights::none;
  Choice<FeatureNormalization> normalize_features = FeatureNormalization::none;
  bool float16 = false;

  int64_t batch_size = 1024;
  double lr = 0.003;
  double vector_lr = 0.002;
  Choice<LrSchedule> lr_schedule = LrSchedule::constant;
  int64_t warmup_steps = 0;
  double clip_norm = 0;
  double weight_decay = 0;
  // The decay of the exponential moving average of the weights that is evaluated and saved; 0 disables it.
  double ema_decay = 0;
  uint64_t seed = 0;

  std::optional<int64_t> epochs;
  std::optional<int64_t> max_steps;
  int64_t eval_every = 1;
  // By default 5, and no early stopping if `epochs` or `max_steps` is set.
  std::optional<int64_t> patience;

  std::optional<int64_t> checkpoint_every;
  std::optional<int64_t> cache_mib;
  std::optional<int64_t> prefetch;
  std::optional<int64_t> gpu_mib;
  Choice<Precision> precision = Precision::fp32;

  // Defaults depend on the task and the graph. An option gets its default if it has its initializer's value,
  // unless its name is listed here.
  std::set<std::string> explicit_options;
  // Whether the labels to learn are those of the edges. train() sets it from the graph.
  bool has_edge_labels = false;
  // Whether each seed has a time, and sees only what precedes it. train() sets it from the graph and the
  // model.
  bool is_temporal = false;

  bool is_link_task() const { return task == TaskKind::link; }
  bool has_edge_examples() const { return is_link_task() || has_edge_labels; }
};

// from_json() leaves a field unchanged if its key is missing, and adds the other keys to `explicit_options`.
// `out`, `overwrite`, `resume` and `quiet` are not serialized.
void to_json(nlohmann::json& json, const TrainOptions& options);
void from_json(const nlohmann::json& json, TrainOptions& options);

// The label kind that TrainOptions::task or TrainOptions::label_transform implies, if any.
std::optional<LabelKind> get_required_label_kind(const TrainOptions& options);

std::vector<int64_t> parse_fanout(const std::string& text);

}  // namespace shardsage
