#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/zeros.h>
#include <shardsage/base/random.h>
#include <shardsage/base/random_streams.h>
#include <shardsage/sampler/link/event_history.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/tasks/edge_history.h>
#include <shardsage/trainer/tasks/scorer.h>

#include <cmath>

namespace shardsage {
namespace {

constexpr const char* kBilinearWeight = "scorer.weight";

at::Tensor normalize_embeddings(const at::Tensor& embeddings) {
  return embeddings.mul(embeddings.square().sum(-1, /*keepdim=*/true).add(1e-12).rsqrt());
}

}  // namespace

Scorer::Scorer(const TrainOptions& options, const TargetRelation& target)
    : kind_(options.scorer),
      seed_(options.seed),
      temperature_(options.link.temperature),
      is_symmetric_(target.is_symmetric) {
  const int64_t dimension = options.stack.hidden;
  if (kind_ == ScorerKind::bilinear) {
    // The noise breaks the symmetry of the identity matrix, which Adam's first steps would preserve.
    const at::Tensor noise = make_uniform_weight(dimension, dimension);
    parameters_[kBilinearWeight] = at::eye(dimension).add_(noise, /*alpha=*/0.1).requires_grad_();
  }
  if (kind_ == ScorerKind::mlp) {
    pair_layers_.push_back(add_layer("scorer.hidden", is_symmetric_ ? dimension : 2 * dimension, dimension));
    pair_layers_.push_back(add_layer("scorer.output", dimension, 1));
  }
  if (options.is_temporal) add_history_layers(0, 1);
}

Scorer::Scorer(const TrainOptions& options, int64_t label_count)
    : kind_(ScorerKind::mlp), seed_(options.seed), predicts_labels_(true) {
  const int64_t dimension = options.stack.hidden;
  pair_layers_.push_back(add_layer("scorer.hidden", 3 * dimension, dimension));
  pair_layers_.push_back(add_layer("scorer.output", dimension, label_count));
  if (options.is_temporal) add_history_layers(count_history_labels(label_count), label_count);
}

at::Tensor Scorer::make_uniform_weight(int64_t in_features, int64_t out_features) const {
  const RandomKey key = RandomKey(seed_).derive(streams::kScorerWeights).derive(parameters_.size());
  const at::Tensor weight = tabulate<float>(out_features * in_features, [&](int64_t i) {
    return (2 * key.derive(i).uniform_real() - 1) / std::sqrt(in_features);
  });
  return weight.view({out_features, in_features}).clone();
}

Scorer::Layer Scorer::add_layer(const std::string& name, int64_t in_features, int64_t out_features) {
  Layer layer{make_uniform_weight(in_features, out_features).requires_grad_(),
              at::zeros({out_features}).requires_grad_()};
  parameters_[name + ".weight"] = layer.weight;
  parameters_[name + ".bias"] = layer.bias;
  return layer;
}

void Scorer::add_history_layers(int64_t value_count, int64_t output_count) {
  constexpr int64_t kDimension = 64;
  history_layers_.push_back(
      add_layer("scorer.history.0", EventHistory::count_features(value_count), kDimension));
  history_layers_.push_back(add_layer("scorer.history.1", kDimension, kDimension));
  history_layers_.push_back(add_layer("scorer.history.2", kDimension, output_count));
}

// Runs on the device of `values`, since embeddings that do not fit on the GPU are scored on the host.
at::Tensor Scorer::apply_layers(const std::vector<Layer>& layers, at::Tensor values) {
  for (const Layer& layer : layers) {
    values = at::linear(values, layer.weight.to(values.device()), layer.bias.to(values.device()));
    if (&layer != &layers.back()) values = values.relu();
  }
  return values;
}

at::Tensor Scorer::transform_sources(const at::Tensor& sources) const {
  if (kind_ == ScorerKind::cosine) return normalize_embeddings(sources).div(temperature_);
  if (kind_ == ScorerKind::bilinear) return sources.mm(parameters_.at(kBilinearWeight).to(sources.device()));
  if (kind_ != ScorerKind::indefinite) return sources;
  const int64_t positive_count = ceil_div(sources.size(1), 2);
  return at::cat({sources.slice(1, 0, positive_count), sources.slice(1, positive_count).neg()}, 1);
}

at::Tensor Scorer::transform_destinations(const at::Tensor& destinations) const {
  return kind_ == ScorerKind::cosine ? normalize_embeddings(destinations) : destinations;
}

at::Tensor Scorer::operator()(const at::Tensor& sources, const at::Tensor& destinations,
                              const at::Tensor& history) const {
  const at::Tensor left = transform_sources(sources).unsqueeze(1);
  at::Tensor values = transform_destinations(destinations).mul(left);
  if (predicts_labels_) {
    values = at::cat({values, left.expand_as(destinations), destinations}, 2);
  } else if (kind_ == ScorerKind::mlp && !is_symmetric_) {
    values = at::cat({values, destinations.sub(left)}, 2);
  }
  if (pair_layers_.empty() && !history.defined()) return values.sum(2);
  values = pair_layers_.empty() ? values.sum(2, /*keepdim=*/true) : apply_layers(pair_layers_, values);
  if (history.defined())
    values = values.add(apply_layers(history_layers_, to_device(history, values.device())));
  return predicts_labels_ ? values : values.squeeze(2);
}

at::Tensor Scorer::score_groups(const at::Tensor& embeddings, int64_t group_size,
                                const at::Tensor& history) const {
  const at::Tensor rows = embeddings.view({embeddings.size(0) / group_size, group_size, embeddings.size(1)});
  const std::vector<at::Tensor> parts = rows.split_with_sizes({1, group_size - 1}, 1);
  return (*this)(parts[0].squeeze(1), parts[1], history);
}

at::Tensor Scorer::score_batch(const at::Tensor& outputs, const Examples& batch) const {
  return score_groups(outputs.index_select(0, to_device(batch.targets, outputs.device()).flatten()),
                      batch.targets.size(1), history_layers_.empty() ? at::Tensor() : batch.columns.back());
}

at::Tensor Scorer::compute_logits(const at::Tensor& scores) const {
  // The mean dot product of random pairs cannot be negative, so without an offset no embeddings could make
  // most pairs unlikely.
  constexpr double kLogitOffset = 4;
  if (!is_dot_product() || kind_ == ScorerKind::indefinite) return scores;
  return scores.sub(kind_ == ScorerKind::cosine ? 0.5 / temperature_ : kLogitOffset);
}

at::Tensor Scorer::score_all_pairs(const at::Tensor& sources, const at::Tensor& destinations) const {
  if (pair_layers_.empty()) return transform_sources(sources).mm(transform_destinations(destinations).t());
  const at::Tensor scores =
      allocate_pooled({sources.size(0), destinations.size(0)}, at::kFloat, sources.device());
  constexpr int64_t kChunkSize = 4096;
  for (int64_t row = 0; row < sources.size(0); ++row) {
    for (int64_t begin = 0; begin < destinations.size(0); begin += kChunkSize) {
      scores.narrow(0, row, 1)
          .slice(1, begin, begin + kChunkSize)
          .copy_((*this)(sources.narrow(0, row, 1),
                         destinations.slice(0, begin, begin + kChunkSize).unsqueeze(0)));
    }
  }
  return scores;
}

}  // namespace shardsage
