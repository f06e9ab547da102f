// The defaults and the validation of the options of the tasks whose examples are edges.
#pragma once

#include <shardsage/sampler/link/target_relation.h>
#include <shardsage/sampler/share.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

// The edge type that LinkOptions::edge_type names, or the only possible one. Fails if there is none.
TargetRelation find_target_relation(const TrainOptions& options, const Manifest& manifest);

// Whether the validation edges pass messages in testing and prediction. A recommender knows all of a source's
// earlier choices, whereas the benchmarks on one node type allow only the training edges.
inline bool uses_validation_edges(const TargetRelation& target) { return target.is_bipartite(); }

// Whether a link task on a graph with times passes messages over the training edges as one static graph,
// instead of predicting each edge from the rows before its time.
bool trains_on_snapshot(const TrainOptions& options, const Manifest& manifest);

// Whether the metric ranks each held-out edge among all candidates.
bool is_ranking_metric(LinkMetric metric);
// The key of LinkOptions::metric in the result of an evaluation.
std::string get_metric_name(const LinkOptions& options);

// Adapts `defaults` to the graph. `given` holds the user's options, on which some defaults depend.
void apply_link_defaults(const TrainOptions& given, const Manifest& manifest, TrainOptions& defaults);

// Fails if a link option is out of range, has no effect or does not fit the graph. Call it for every task,
// after the defaults have been applied.
void validate_link_options(const TrainOptions& options, const Manifest& manifest);

void set_link_share_options(ShareOptions& share_options, const TrainOptions& options,
                            const Manifest& manifest);

// The number of seeds in a global batch of `example_count` edges, for the memory estimate.
double count_link_seeds(const TrainOptions& options, int64_t example_count);

}  // namespace shardsage
