#pragma once

#include <shardsage/sampler/batching/schedule.h>
#include <shardsage/sampler/link/target_relation.h>
#include <shardsage/trainer/options.h>
#include <shardsage/trainer/run/named_tensors.h>

namespace shardsage {

// Maps the embeddings of a pair's endpoints to a link score, or to the outputs for an edge's label. With
// TrainOptions::is_temporal, it adds the output of an MLP on the pair's EventHistory.
class Scorer {
 public:
  // Scores links as TrainOptions::scorer specifies.
  Scorer(const TrainOptions& options, const TargetRelation& target);
  // Predicts `label_count` outputs, with an MLP on both embeddings and their elementwise product.
  Scorer(const TrainOptions& options, int64_t label_count);

  // The names start with "scorer.".
  const NamedTensors& parameters() const { return parameters_; }

  // Maps n x dimension `sources` and n x k x dimension `destinations` to n x k scores, or to n x k x
  // label_count outputs. `history` is the result of EventHistory::compute_features(), or undefined.
  at::Tensor operator()(const at::Tensor& sources, const at::Tensor& destinations,
                        const at::Tensor& history = {}) const;
  // The same for a result of LinkSampler, given the model's `outputs` for its seeds.
  at::Tensor score_batch(const at::Tensor& outputs, const Examples& batch) const;
  // In each group of `group_size` consecutive embeddings, scores the first, as the source, against the
  // others.
  at::Tensor score_groups(const at::Tensor& embeddings, int64_t group_size,
                          const at::Tensor& history = {}) const;
  // Maps n x dimension `sources` and m x dimension `destinations` to n x m scores, without a history.
  at::Tensor score_all_pairs(const at::Tensor& sources, const at::Tensor& destinations) const;

  bool is_bounded() const { return kind_ == ScorerKind::cosine; }
  // Whether a score is the dot product of the results of the next two functions.
  bool is_dot_product() const { return pair_layers_.empty() && history_layers_.empty(); }
  at::Tensor transform_sources(const at::Tensor& sources) const;
  at::Tensor transform_destinations(const at::Tensor& destinations) const;

  // Converts `scores` to the log-odds that a pair is an edge rather than a random pair.
  at::Tensor compute_logits(const at::Tensor& scores) const;

 private:
  struct Layer {
    at::Tensor weight;
    at::Tensor bias;
  };

  at::Tensor make_uniform_weight(int64_t in_features, int64_t out_features) const;
  Layer add_layer(const std::string& name, int64_t in_features, int64_t out_features);
  void add_history_layers(int64_t value_count, int64_t output_count);
  static at::Tensor apply_layers(const std::vector<Layer>& layers, at::Tensor values);

  ScorerKind kind_;
  uint64_t seed_;
  double temperature_ = 1;
  bool is_symmetric_ = false;
  bool predicts_labels_ = false;
  NamedTensors parameters_;
  std::vector<Layer> pair_layers_;
  std::vector<Layer> history_layers_;
};

}  // namespace shardsage
