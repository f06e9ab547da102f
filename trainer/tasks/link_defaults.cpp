#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/trainer/options/validation.h>
#include <shardsage/trainer/tasks/link_defaults.h>

#include <bit>
#include <ranges>

namespace shardsage {
namespace {

// Up to this many (source, destination) pairs, a step can afford to score a large fraction of them.
constexpr double kMaxSmallPairCount = 1 << 25;

int32_t find_target_edge_type(const TrainOptions& options, const Manifest& manifest) {
  const std::vector<EdgeTypeInfo>& types = manifest.edge_types;
  const std::string& name = options.link.edge_type;
  const auto names = fmt::to_string(fmt::join(types | std::views::transform(&EdgeTypeInfo::name), ", "));
  if (!name.empty()) {
    const auto type = std::ranges::find(types, name, &EdgeTypeInfo::name);
    require(type != types.end(), "{} names the edge type '{}', but the graph's edge types are {}",
            "edge-type"_option, name, names.empty() ? "not named" : names);
    return type - types.begin();
  }
  if (types.size() == 1) return 0;
  require(options.has_edge_labels && std::ranges::count_if(types, &EdgeTypeInfo::is_event) == 1,
          "the graph has several edge types: name the one to predict with {}, one of {}", "edge-type"_option,
          names);
  return std::ranges::find_if(types, &EdgeTypeInfo::is_event) - types.begin();
}

bool is_linear_model(LayerKind model) { return !StackOptions{.model = model}.has_layer_weights(); }

// What the defaults depend on: the graph, and the options that the user has set.
struct LinkProblem {
  LinkProblem(const TrainOptions& given_options, const Manifest& manifest)
      : given(given_options),
        edges(manifest.edge_types[find_target_edge_type(given, manifest)]),
        source(manifest.node_types[edges.source_type]),
        destination(manifest.node_types[edges.destination_type]),
        edge_count(manifest.edge_examples.count(Split::train) > 0
                       ? std::min(edges.edge_count, manifest.edge_examples.count(Split::train))
                       : edges.edge_count) {}

  bool is_explicit(const char* name) const { return given.explicit_options.contains(name); }
  bool has_model() const { return is_explicit("model") || given.stack.model != StackOptions().model; }
  bool has_loss() const { return is_explicit("loss") || given.link.loss != LinkLoss::bce; }
  // Whether the user's options need a separate sample of negatives for each edge.
  bool requires_uniform_negatives() const {
    return given.negatives != 1 || given.scorer == ScorerKind::mlp ||
           (is_explicit("negative-sampling") && given.link.negative_sampling == NegativeSampling::uniform);
  }
  bool is_small() const { return 1.0 * source.node_count * destination.node_count <= kMaxSmallPairCount; }
  // The largest power of two that gives at least `step_count` steps in an epoch, within the bounds.
  int64_t choose_batch_size(int64_t step_count, int64_t max_size) const {
    return std::clamp<int64_t>(std::bit_floor<uint64_t>(edge_count / step_count), 1, max_size);
  }

  const TrainOptions& given;
  const EdgeTypeInfo& edges;
  const NodeTypeInfo& source;
  const NodeTypeInfo& destination;
  // Approximately that of the training split.
  int64_t edge_count;
};

// Learned embeddings are the outputs of a linear model, so one given dimension sets the other.
void set_linear_model_dimension(const LinkProblem& problem, int64_t dimension, TrainOptions& defaults) {
  const TrainOptions& given = problem.given;
  const bool has_hidden = problem.is_explicit("hidden") || given.stack.hidden != StackOptions().hidden;
  defaults.stack.hidden = has_hidden ? given.stack.hidden : given.node_vectors.value_or(dimension);
  if (problem.source.feature_count == 0 || problem.destination.feature_count == 0)
    defaults.node_vectors = defaults.stack.hidden;
}

// Embeddings of single nodes would memorize the training period, and are not trained for the nodes after it.
void set_event_defaults(const TrainOptions& given, TrainOptions& defaults) {
  if (!given.node_vectors) defaults.embedding_types = "none";
  defaults.stack.hidden = 64;
  defaults.stack.dropout = 0.1;
  defaults.fanout = "10";
  defaults.sampler = SamplerKind::recent;
  defaults.batch_size = 512;
  defaults.lr = 0.003;
}

void set_recommendation_defaults(const LinkProblem& problem, const Manifest& manifest, LayerKind model,
                                 TrainOptions& defaults) {
  constexpr int64_t kMaxWholeGraphEdges = 1 << 20;
  const bool is_small = problem.is_small() && manifest.edge_count <= kMaxWholeGraphEdges;
  defaults.stack.model = model;
  defaults.link.metric = LinkMetric::ndcg;
  // A batch is excluded from message passing, so it must be a small part of the edges.
  defaults.batch_size = problem.choose_batch_size(4, is_small ? 16384 : 4096);
  if (is_linear_model(model)) {
    set_linear_model_dimension(problem, is_small ? 512 : 128, defaults);
    defaults.vector_lr = 0.1;
    if (is_small && problem.given.sampler == SamplerKind::uniform &&
        problem.given.edge_weights != EdgeWeights::sampling)
      defaults.fanout = "all,all";
  }
  if (problem.requires_uniform_negatives()) return;
  defaults.link.negative_sampling = NegativeSampling::batch;
  defaults.link.loss = LinkLoss::softmax;
  if (!problem.has_loss() || problem.given.link.loss == LinkLoss::softmax)
    defaults.scorer = ScorerKind::cosine;
}

// With hundreds of edges per node, the edges alone determine each embedding, and averaging over the neighbors
// only blurs it.
bool is_dense(const LinkProblem& problem, const Manifest& manifest) {
  constexpr int64_t kMinEdgesPerNode = 100;
  return problem.is_small() && !manifest.directed && manifest.edge_types.size() == 1 &&
         manifest.feature_count == 0 && problem.edge_count >= kMinEdgesPerNode * problem.source.node_count;
}

void set_dense_defaults(const LinkProblem& problem, TrainOptions& defaults) {
  defaults.stack.model = LayerKind::mf;
  set_linear_model_dimension(problem, 128, defaults);
  defaults.batch_size = problem.choose_batch_size(16, 65536);
  if (problem.requires_uniform_negatives()) return;
  defaults.scorer = ScorerKind::indefinite;
  defaults.link.negative_sampling = NegativeSampling::all;
  defaults.link.loss = LinkLoss::huber;
}

void validate_negative_sampling(const TrainOptions& options, const Manifest& manifest) {
  const LinkOptions& link = options.link;
  if (link.negative_sampling == NegativeSampling::uniform) {
    require(link.loss != LinkLoss::huber, "{} requires {}", "loss"_option.with_value("huber"),
            "negative-sampling"_option.with_value("batch or all"));
    return;
  }
  const std::string sampling = "negative-sampling"_option.with_value(fmt::to_string(link.negative_sampling));
  require(!options.is_temporal, "{} shares embeddings between edges, but each edge has its own time: use {}",
          sampling, "negative-sampling"_option.with_value("uniform"));
  require(options.negatives == 1, "{} has no effect with {}", "negatives"_option, sampling);
  require(options.scorer != ScorerKind::mlp, "{} scores all pairs with one matrix product, which {} cannot",
          sampling, "scorer"_option.with_value("mlp"));
  constexpr double kMaxScoreCount = 1 << 30;
  const TargetRelation target = find_target_relation(options, manifest);
  const auto limit_to_batch = [&](int64_t count) { return std::min<double>(count, options.batch_size); };
  const int64_t destination_count = manifest.node_types[target.destination_type].node_count;
  const int64_t source_count = manifest.node_types[target.source_type].node_count;
  const bool is_pairwise = link.loss == LinkLoss::bpr || link.loss == LinkLoss::squared;
  const double score_count =
      limit_to_batch(is_pairwise ? manifest.edge_count : source_count) *
      (link.negative_sampling == NegativeSampling::all ? destination_count
                                                       : limit_to_batch(destination_count));
  require(score_count <= kMaxScoreCount,
          "{} would score up to {:.2g} pairs in each step, more than {:.2g}: reduce {}", sampling,
          score_count, kMaxScoreCount, "batch-size"_option);
}

}  // namespace

TargetRelation find_target_relation(const TrainOptions& options, const Manifest& manifest) {
  return TargetRelation(manifest, find_target_edge_type(options, manifest));
}

bool trains_on_snapshot(const TrainOptions& options, const Manifest& manifest) {
  return options.is_link_task() &&
         (is_linear_model(options.stack.model) || !find_target_relation(options, manifest).is_event);
}

bool is_ranking_metric(LinkMetric metric) {
  return metric == LinkMetric::filtered_mrr || metric == LinkMetric::recall || metric == LinkMetric::ndcg;
}

std::string get_metric_name(const LinkOptions& options) {
  if (options.metric == LinkMetric::automatic) return "roc_auc";
  const bool has_cutoff = options.metric == LinkMetric::hits || options.metric == LinkMetric::recall ||
                          options.metric == LinkMetric::ndcg;
  return has_cutoff ? fmt::format("{}@{}", options.metric, options.metric_cutoff)
                    : fmt::to_string(options.metric);
}

void apply_link_defaults(const TrainOptions& given, const Manifest& manifest, TrainOptions& defaults) {
  const LinkProblem problem(given, manifest);
  if (given.has_edge_labels) {
    if (manifest.is_temporal()) return set_event_defaults(given, defaults);
    defaults.stack.hidden = 128;
    defaults.vector_lr = 0.03;
    defaults.batch_size = problem.choose_batch_size(8, defaults.batch_size);
    return;
  }
  const bool is_bipartite = problem.edges.source_type != problem.edges.destination_type;
  const bool has_event_times = manifest.is_temporal() && problem.edges.is_event;
  // Where pairs do not recur, as with ratings, the task is to recommend new destinations.
  constexpr double kMaxRepeatFraction = 0.05;
  const bool has_features = problem.source.feature_count > 0 && problem.destination.feature_count > 0;
  const bool prefers_lightgcn = is_bipartite && !has_features &&
                                (!has_event_times || problem.edges.repeat_fraction < kMaxRepeatFraction);
  const LayerKind model =
      prefers_lightgcn && !problem.has_model() ? LayerKind::lightgcn : LayerKind(given.stack.model);

  defaults.scorer = manifest.directed && !is_bipartite ? ScorerKind::bilinear : ScorerKind::dot;
  defaults.lr = 0.001;
  defaults.vector_lr = 0.03;
  if (has_event_times && !is_linear_model(model)) {
    set_event_defaults(given, defaults);
    defaults.scorer = ScorerKind::mlp;
    defaults.link.metric = LinkMetric::average_precision;
    return;
  }
  if (is_bipartite) {
    set_recommendation_defaults(problem, manifest, model, defaults);
  } else if (is_dense(problem, manifest) && (!problem.has_model() || model == LayerKind::mf)) {
    set_dense_defaults(problem, defaults);
  } else if (is_linear_model(model)) {
    set_linear_model_dimension(problem, 128, defaults);
  }
  if (model == LayerKind::mf || defaults.stack.model == LayerKind::mf) defaults.fanout = "1";
  if (manifest.valid_negative_edge_count > 0) defaults.link.metric = LinkMetric::hits;
}

void validate_link_options(const TrainOptions& options, const Manifest& manifest) {
  const LinkOptions& link = options.link;
  const LinkOptions initial;
  require(options.has_edge_examples() || link.edge_type.empty(), "{} is for {} and for edge labels",
          "edge-type"_option, "task"_option.with_value("link"));
  for (const auto& [name, is_initial] :
       {std::pair{"loss"_option, link.loss == initial.loss},
        {"negative-sampling"_option, link.negative_sampling == initial.negative_sampling},
        {"temperature"_option, link.temperature == initial.temperature},
        {"metric"_option, link.metric == initial.metric},
        {"metric-cutoff"_option, link.metric_cutoff == initial.metric_cutoff}})
    require(options.is_link_task() || is_initial, "{} is for {}", name, "task"_option.with_value("link"));
  if (!options.is_link_task()) return;
  require_between("metric-cutoff"_option, link.metric_cutoff, 1, 1 << 20);
  require(link.temperature >= 1e-3, "{} must be at least 0.001, not {}", "temperature"_option,
          link.temperature);
  require(options.scorer == ScorerKind::cosine || link.temperature == initial.temperature, "{} is for {}",
          "temperature"_option, "scorer"_option.with_value("cosine"));
  require(options.stack.model != LayerKind::mf || options.fanout == "1",
          "{} has no effect: {} uses no neighbors", "fanout"_option, "model"_option.with_value("mf"));
  validate_negative_sampling(options, manifest);
  if (!options.is_temporal) return;
  require(link.metric != LinkMetric::mrr && !is_ranking_metric(link.metric),
          "{} needs one embedding per node, but each edge is predicted at its own time: use {}",
          "metric"_option.with_value(fmt::to_string(link.metric)), "model"_option.with_value("lightgcn"));
  require(manifest.valid_negative_edge_count + manifest.test_negative_edge_count == 0,
          "the given negative edges have no times, but each edge is predicted at its own time: pass {}",
          "time-column"_option.with_value("none"));
}

void set_link_share_options(ShareOptions& share_options, const TrainOptions& options,
                            const Manifest& manifest) {
  share_options.edge_examples = true;
  if (options.is_temporal || !options.is_link_task()) return;
  share_options.edge_split_seed = options.input.split_seed;
  share_options.edge_split.edge_type = find_target_edge_type(options, manifest);
}

double count_link_seeds(const TrainOptions& options, int64_t example_count) {
  const bool has_own_negatives =
      options.is_link_task() && options.link.negative_sampling == NegativeSampling::uniform;
  return (2.0 + (has_own_negatives ? options.negatives : 0)) * example_count;
}

}  // namespace shardsage
