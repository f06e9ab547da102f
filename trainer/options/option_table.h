// The one list of training options, from which the command line, config.json and validation are derived.
#pragma once

#include <shardsage/base/option_name.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

// How an option's value may differ when a run is resumed.
enum class OnResume { must_match, may_increase, may_change };

struct OptionInfo {
  const char* name;
  std::string help;
  OnResume on_resume = OnResume::must_match;
};

// Calls visit(info, field) for each option that is saved with a run, except for the InputOptions.
template <class Options, class Visit>
void visit_options(Options& options, const Visit& visit) {
  using enum OnResume;
  visit({"task", "The training task; `auto` infers it from the labels"}, options.task);
  visit({"class-weights", "`balanced` gives rare classes or labels as much weight as common ones"},
        options.class_weights);
  visit({"label-transform", "For regression: `log` fits and scores the logarithm"}, options.label_transform);
  visit({"scorer", "For links: the function that scores two embeddings; `auto` chooses by the graph"},
        options.scorer);
  visit({"negatives", "For links: negative samples per training edge"}, options.negatives);
  visit_link_options(options.link,
                     [&](const char* name, const char* help, auto& field) { visit({name, help}, field); });
  visit({"node-vectors",
         "Learn node embeddings of this dimension instead of using features; by default 128 if there are no "
         "features"},
        options.node_vectors);
  visit({"embedding-types",
         "The node types with learned embeddings: their names, `all`, `none`, or `auto` for those without "
         "features"},
        options.embedding_types);
  visit({"model", "The layer type"}, options.stack.model);
  visit({"aggregator", "The aggregator of SAGEConv"}, options.stack.aggregator);
  visit({"heads", "For gat and gatv2: the number of attention heads"}, options.stack.heads);
  visit({"attn-drop", "For gat and gatv2: dropout probability of the attention weights"},
        options.stack.attn_drop);
  visit({"bases",
         "The number of basis matrices that the relations share; 0 gives each relation its own matrix"},
        options.stack.bases);
  visit({"fanout",
         "Neighbors sampled per layer and relation, starting at the seeds; `all` takes every neighbor"},
        options.fanout);
  visit({"hidden", "The dimension of the hidden layers"}, options.stack.hidden);
  visit({"dropout", "Dropout probability between layers"}, options.stack.dropout);
  visit({"feat-drop", "Dropout probability of each layer's input"}, options.stack.feat_drop);
  visit({"norm", "Normalization after each hidden layer's ReLU"}, options.stack.norm);
  visit({"residual", "Add a hidden layer's input to its output"}, options.stack.residual);
  visit({"sampler",
         "The neighbor sampler; `labor` samples fewer unique nodes at the same fanout, and `recent` takes "
         "the latest edges"},
        options.sampler);
  visit({"edge-weights", "Whether edge weights scale messages or bias sampling"}, options.edge_weights);
  visit({"normalize-features", "Normalize rows to a sum of 1, or columns to a standard deviation of 1"},
        options.normalize_features);
  visit({"float16", fmt::format("Store dense features as float16, if {} is not yet a store", "DATA"_option)},
        options.float16);
  visit({"batch-size", "Nodes or edges per step, summed over all ranks"}, options.batch_size);
  visit({"lr", "Adam's learning rate"}, options.lr);
  visit({"vector-lr", "Adagrad's learning rate for the node embeddings"}, options.vector_lr);
  visit({"lr-schedule", fmt::format("How the learning rates decay to 0 over {}, or else {}", "epochs"_option,
                                    "max-steps"_option)},
        options.lr_schedule);
  visit({"warmup-steps", "Steps over which the learning rates first increase from 0"}, options.warmup_steps);
  visit({"clip-norm", "Clip each step's gradient to this norm; 0 disables clipping"}, options.clip_norm);
  visit({"weight-decay", "Adam's L2 penalty"}, options.weight_decay);
  visit({"ema-decay",
         "Evaluate and save a moving average of the weights with this decay per step; 0 disables it"},
        options.ema_decay);
  visit({"seed", "The random seed for initial weights, batches, sampling and dropout"}, options.seed);
  visit({"epochs", "Stop after this many epochs; by default, when validation stops improving", may_increase},
        options.epochs);
  visit({"max-steps", "Stop after this many steps", may_increase}, options.max_steps);
  visit({"eval-every", "Epochs between evaluations; 0 skips all evaluation and keeps the last model"},
        options.eval_every);
  visit({"patience",
         fmt::format("Evaluations without improvement, over at least 20 steps each, before stopping; by "
                     "default 5, unless {} or {} is given",
                     "epochs"_option, "max-steps"_option),
         may_change},
        options.patience);
  visit({"checkpoint-every", "Steps between checkpoints; by default, one every five minutes", may_change},
        options.checkpoint_every);
  visit({"cache-mib", "Each rank's cache of remote features; by default, enabled only across hosts",
         may_change},
        options.cache_mib);
  visit({"prefetch", "Batches to prefetch; by default, 2 across hosts or with a GPU", may_change},
        options.prefetch);
  visit({"gpu-mib", "Each rank's GPU memory limit for the graph and features; by default, what fits",
         may_change},
        options.gpu_mib);
  visit({"precision", "The operand precision of dense matmuls on a GPU; accumulation is in fp32", may_change},
        options.precision);
}

template <class T>
nlohmann::json field_to_json(const T& field) {
  return field;
}

template <class T>
nlohmann::json field_to_json(const std::optional<T>& field) {
  return field ? nlohmann::json(*field) : nlohmann::json();
}

}  // namespace shardsage
