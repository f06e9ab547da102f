// The validation and test metrics of link prediction. Their negative samples depend only on
// InputOptions::split_seed and on the held-out edges, so they are the same in every evaluation, for every
// TrainOptions::seed and for any number of ranks.
#pragma once

#include <shardsage/sampler/link/link_sampler.h>
#include <shardsage/trainer/tasks/scorer.h>
#include <shardsage/trainer/tasks/task.h>

namespace shardsage {

// The held-out edges of one split. All calls are collective.
class LinkEvaluation {
 public:
  virtual ~LinkEvaluation() = default;

  // Over all ranks.
  virtual int64_t count_edges() const = 0;
  virtual std::vector<std::string> list_notes() const { return {}; }
  virtual nlohmann::json evaluate(ModelRunner& runner, const Scorer& scorer) const = 0;
};

// For a share without its held-out edges, on which inference is exact.
std::unique_ptr<LinkEvaluation> make_static_link_evaluation(const TaskInputs& inputs,
                                                            const TargetRelation& target, Split split);

// Scores each of `events` at its time, against one negative destination from `sampler`.
std::unique_ptr<LinkEvaluation> make_temporal_link_evaluation(const TaskInputs& inputs, Examples events,
                                                              LinkSampler sampler);

}  // namespace shardsage
