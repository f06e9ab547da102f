#pragma once

#include <shardsage/nn/model.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/embedding/node_embeddings.h>
#include <shardsage/trainer/inference/inference.h>
#include <shardsage/trainer/make_model.h>
#include <shardsage/trainer/options/share_options.h>
#include <shardsage/trainer/planning/device_placement.h>
#include <shardsage/trainer/predict.h>
#include <shardsage/trainer/run/named_tensors.h>
#include <shardsage/trainer/run/tensor_file.h>
#include <shardsage/trainer/train.h>

#include <cstring>
#include <regex>

#include "support/shared_graph.h"
#include "support/tensors.h"

namespace shardsage::test {

// Trains a model and reads the run's output files. Only rank 0's run directory is used.
class TrainedRun {
 public:
  TrainedRun(Group group, const Path& store, TrainOptions options, ModelFactory factory = {})
      : group_(std::move(group)), store_(store), options_(std::move(options)), factory_(std::move(factory)) {
    options_.input.data = store;
    options_.out = scratch_ / "run";
    options_.quiet = true;
    summary = train(group_, options_, factory_);
  }

  void resume(const Group& group, int64_t max_steps) {
    group_ = group;
    options_.resume = true;
    options_.max_steps = max_steps;
    summary = train(group_, options_, factory_);
  }

  std::shared_ptr<Model> load_model() const {
    TensorFile saved = read_tensor_file(group_, options_.out / "model.safetensors");
    std::shared_ptr<Model> model =
        make_model(parse_model_metadata(saved.description, saved.format_version), factory_, group_.device());
    std::erase_if(saved.tensors, [](const auto& entry) { return entry.first.starts_with("scorer."); });
    copy_tensors(get_state_tensors(*model), saved.tensors);
    return model;
  }

  // The logits of all nodes, ordered by input index.
  at::Tensor compute_logits() const {
    const SharedStore store(group_, store_);
    Share share(store, make_share_options(options_, store.manifest()));
    std::optional<NodeEmbeddings> embeddings;
    if (options_.node_vectors)
      embeddings.emplace(group_, share, std::vector{0}, *options_.node_vectors, 0)
          .load(options_.out / "vectors.npy", "");
    ShardedTable features = embeddings ? embeddings->table() : load_features(store);
    apply_device_placement(plan_device_placement(group_, share, features, {options_}), group_.device(), share,
                           features);
    const Inference inference(group_, share, parse_fanout(options_.fanout).size(),
                              make_range(0, share.ownership.node_count));
    const at::Tensor local_logits = inference.run(*load_model(), features).cpu();
    at::Tensor all_logits = at::zeros({share.manifest.node_count, local_logits.size(1)})
                                .index_add_(0, share.input_indices, local_logits);
    group_.all_reduce(all_logits);
    return all_logits;
  }

  // The values of the .npy file that predict() writes. Only rank 0 of the run's group gets them.
  at::Tensor predict_array(PredictOptions options = {}) const {
    options.run = options_.out;
    options.out = scratch_ / "predictions.npy";
    options.quiet = options.overwrite = true;
    predict(group_, options, factory_);
    if (group_.rank() > 0) return {};
    const std::string bytes = read_text(options.out);
    std::smatch shape;
    if (!std::regex_search(bytes, shape, std::regex(R"(\((\d+), (\d+),? ?\))"))) return {};
    at::Tensor values = at::empty({std::stoll(shape[1]), std::stoll(shape[2])});
    std::memcpy(values.data_ptr(), bytes.data() + bytes.find('\n', shape.position()) + 1, values.nbytes());
    return values;
  }

  nlohmann::json summary;

 private:
  ScratchDirectory scratch_;
  Group group_;
  Path store_;
  TrainOptions options_;
  ModelFactory factory_;
};

inline TrainOptions make_twenty_step_options(const char* overrides = "{}") {
  TrainOptions options{.stack = {.hidden = 24},
                       .fanout = "4,3",
                       .batch_size = 32,
                       .lr = 0.01,
                       .max_steps = 20,
                       .eval_every = 0};
  from_json(nlohmann::json::parse(overrides), options);
  return options;
}

// Collective. Rank 0 trains by itself on a store with one part, and broadcasts the logits.
inline at::Tensor compute_single_rank_logits(const GraphSpec& spec, const TrainOptions& options,
                                             const ModelFactory& factory = {}) {
  const SharedGraph graph(spec, {.parts = 1});
  at::Tensor logits = get_world().rank() == 0
                          ? TrainedRun(Group(), graph.path(), options, factory).compute_logits()
                          : at::empty({spec.node_count, 4});
  get_world().broadcast(logits);
  return logits;
}

}  // namespace shardsage::test
