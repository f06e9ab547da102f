// The options of the tasks whose examples are edges.
#pragma once

#include <shardsage/base/enum_names.h>

#include <cstdint>
#include <string>

namespace shardsage {

enum class LinkLoss { bce, softmax, bpr, squared, huber };
template <>
inline constexpr std::array kEnumNames<LinkLoss>{"bce", "softmax", "bpr", "squared", "huber"};

enum class NegativeSampling { uniform, batch, all };
template <>
inline constexpr std::array kEnumNames<NegativeSampling>{"uniform", "batch", "all"};

enum class LinkMetric { automatic, roc_auc, average_precision, hits, mrr, filtered_mrr, recall, ndcg };
template <>
inline constexpr std::array kEnumNames<LinkMetric>{
    "auto", "roc_auc", "average_precision", "hits", "mrr", "filtered_mrr", "recall", "ndcg"};

struct LinkOptions {
  // The edge type to predict. It may be empty if the graph has only one.
  std::string edge_type;
  Choice<LinkLoss> loss = LinkLoss::bce;
  Choice<NegativeSampling> negative_sampling = NegativeSampling::uniform;
  // The divisor of the cosine scorer.
  double temperature = 0.2;
  Choice<LinkMetric> metric = LinkMetric::automatic;
  // The K of Recall@K, NDCG@K and Hits@K.
  int64_t metric_cutoff = 20;
};

// Calls visit(name, help, field) for each field of the LinkOptions `options`. See visit_options().
template <class Options, class Visit>
void visit_link_options(Options& options, const Visit& visit) {
  visit("edge-type", "For links and edge labels: the edge type to predict, if the graph has several",
        options.edge_type);
  visit("loss", "For links: the loss function; `bpr` and `squared` are pairwise", options.loss);
  visit("negative-sampling",
        "For links: the negative samples are random nodes, the batch's destinations, or all nodes",
        options.negative_sampling);
  visit("temperature", "For links: the divisor of the cosine scorer", options.temperature);
  visit("metric", "For links: the validation metric that selects the best model", options.metric);
  visit("metric-cutoff", "For links: the K of Recall@K, NDCG@K and Hits@K", options.metric_cutoff);
}

}  // namespace shardsage
