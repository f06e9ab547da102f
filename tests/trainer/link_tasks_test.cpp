// The tasks whose examples are edges: rank invariance, resuming, the GPU code path and the losses.
#include <shardsage/sampler/link/link_sampler.h>
#include <shardsage/trainer/tasks/link_loss.h>

#include "support/devices.h"
#include "trainer/trained_run.h"

namespace shardsage {
namespace {

struct EdgeTaskCase {
  const char* name;
  test::TypedGraphOptions graph;
  const char* options;
  bool is_regression = false;
};

Dataset make_edge_task_graph(const EdgeTaskCase& task_case) {
  Dataset dataset = test::make_typed_graph(task_case.graph);
  if (task_case.is_regression) {
    Labels numbers{.kind = LabelKind::numbers, .names = {"amount"}};
    for (const int32_t label : dataset.edge_labels.classes)
      numbers.values.push_back(label < 0 ? NAN : 10.0F * label + 3);
    dataset.edge_labels = numbers;
  }
  return dataset;
}

// Evaluates only at the end, so that the last model is kept even if the run is resumed.
TrainOptions make_edge_task_options(const EdgeTaskCase& task_case) {
  TrainOptions options = test::make_twenty_step_options(task_case.options);
  options.lr = 0.002;
  options.eval_every = 1000;
  if (task_case.graph.typed) options.link.edge_type = "rates";
  return options;
}

class EdgeTaskTraining : public testing::TestWithParam<EdgeTaskCase> {
 protected:
  // Compares `run`, on all ranks, with an uninterrupted run on one CPU rank and a store of one part.
  static void expect_single_rank_results(const test::TrainedRun& run) {
    const at::Tensor outputs = run.predict_array();
    const test::SharedGraph single_part_graph(make_edge_task_graph(GetParam()), {.parts = 1});
    if (test::get_world().rank() > 0) return;
    const test::TrainedRun expected(Group(), single_part_graph.path(), make_edge_task_options(GetParam()));
    EXPECT_TRUE(test::is_close(outputs, expected.predict_array(), 1e-3));
    for (const auto& [metric, value] : expected.summary["test"].items())
      EXPECT_NEAR(run.summary["test"][metric], value, metric == "loss" ? 1e-3 * value.get<double>() : 0.02)
          << metric;
  }
};

INSTANTIATE_TEST_SUITE_P(
    Each, EdgeTaskTraining,
    testing::Values(
        EdgeTaskCase{"recommendation",
                     {},
                     R"({"task": "link", "model": "lightgcn", "embedding-types": "all", "prefetch": 2})"},
        EdgeTaskCase{"batch_bpr", {.directed = true}, R"({"task": "link", "loss": "bpr"})"},
        EdgeTaskCase{"all_bce",
                     {.edge_features = true},
                     R"({"task": "link", "loss": "bce", "negative-sampling": "all"})"},
        EdgeTaskCase{"uniform_softmax",
                     {.edge_splits = true, .negative_edge_count = 150},
                     R"({"task": "link", "loss": "softmax", "negatives": 3})"},
        EdgeTaskCase{
            "factorization",
            {.typed = false},
            R"({"task": "link", "model": "mf", "fanout": "1", "node-vectors": 24, "scorer": "indefinite",
                         "loss": "huber", "negative-sampling": "all", "metric": "filtered_mrr"})"},
        EdgeTaskCase{"snapshot",
                     {.edge_times = true},
                     R"({"task": "link", "model": "lightgcn", "loss": "squared", "negatives": 2})"},
        EdgeTaskCase{
            "events", {.edge_times = true, .edge_features = true}, R"({"task": "link", "prefetch": 2})"},
        EdgeTaskCase{"events_untyped",
                     {.typed = false, .edge_times = true, .node_times = true},
                     R"({"task": "link", "scorer": "dot", "negatives": 2})"},
        EdgeTaskCase{"edge_classes", {.edge_labels = true, .edge_features = true}, "{}"},
        EdgeTaskCase{"event_numbers", {.typed = false, .edge_times = true, .edge_labels = true}, "{}", true}),
    [](const auto& test) { return test.param.name; });

TEST_P(EdgeTaskTraining, ResumedRunOnAllRanksMatchesOneRank) {
  const test::SharedGraph graph(make_edge_task_graph(GetParam()));
  TrainOptions options = make_edge_task_options(GetParam());
  options.max_steps = 7;
  test::TrainedRun run(test::get_world(), graph.path(), options);
  run.resume(test::get_world(), 20);
  expect_single_rank_results(run);
}

TEST_P(EdgeTaskTraining, GpuMatchesTheCpu) {
  if (test::get_world().size() > 2) GTEST_SKIP() << "runs on one and two ranks";
  for (const std::string& device : test::kGpus) {
    if (!test::get_skip_reason(device).empty()) continue;
    const test::SharedGraph graph(make_edge_task_graph(GetParam()));
    expect_single_rank_results(
        {test::attach_device(test::get_world(), device), graph.path(), make_edge_task_options(GetParam())});
  }
}

// The loss of one edge, written from its definition. `scores` has the source's score with each candidate.
at::Tensor compute_reference_loss(LinkLoss loss, const at::Tensor& scores, int64_t destination,
                                  const at::Tensor& is_linked, const at::Tensor& log_probabilities) {
  const at::Tensor positive = scores[destination];
  const at::Tensor negatives = scores.masked_select(is_linked.logical_not());
  const at::Tensor residuals = scores - is_linked.to(at::kFloat);
  const at::Tensor anchor = 1e-3 * positive.square();
  switch (loss) {
    case LinkLoss::bce:
      return -((positive - 4).sigmoid().log() + (4 - negatives).sigmoid().log().mean()) / 2;
    case LinkLoss::softmax:
      return anchor - (scores - log_probabilities).softmax(0)[destination].log();
    case LinkLoss::bpr:
      return anchor - (positive - negatives).sigmoid().log().mean();
    case LinkLoss::squared:
      return anchor + (1 - (positive - negatives)).square().mean();
    case LinkLoss::huber:
      return (residuals.square() / 2).where(residuals.le(0.25), 0.25 * (residuals - 0.125)).mean();
  }
  return {};
}

TEST(LinkLosses, SharedCandidatesMatchTheDefinitionsInValueAndGradient) {
  Manifest manifest;
  manifest.edge_types = {{.destination_type = 1}};
  manifest.relations = {{.destination_type = 1}};
  const TargetRelation target(manifest);
  const Scorer scorer({.scorer = ScorerKind::dot}, target);
  const std::vector<int32_t> edges{0, 1, 0, 2, 1, 2};
  const at::Tensor is_linked = to_tensor<int32_t>({0, 1, 1, 0, 1, 1, 0, 0}).view({4, 2}).ne(0);
  const at::Tensor log_probabilities = to_tensor<float>({-0.1, -1, -2, 0});
  const Examples batch{.targets = to_tensor(edges).view({3, 2}),
                       .columns = {make_range(0, 2), make_range(2, 4), log_probabilities, is_linked}};
  const at::Tensor values =
      tabulate<float>(18, [](int64_t i) { return 2 * RandomKey(i).uniform_real() - 1; }).view({6, 3});
  for (const LinkLoss loss :
       {LinkLoss::bce, LinkLoss::softmax, LinkLoss::bpr, LinkLoss::squared, LinkLoss::huber}) {
    const at::Tensor outputs = values.clone().requires_grad_();
    const at::Tensor actual = compute_link_loss({.loss = loss, .negative_sampling = NegativeSampling::batch},
                                                target, scorer, outputs, batch);
    actual.backward();
    const at::Tensor reference_outputs = values.clone().requires_grad_();
    at::Tensor expected = values.new_zeros({});
    for (size_t i = 0; i < edges.size(); i += 2) {
      expected = expected +
                 compute_reference_loss(loss, reference_outputs.slice(0, 2).mv(reference_outputs[edges[i]]),
                                        edges[i + 1], is_linked.select(1, edges[i]), log_probabilities);
    }
    expected.backward();
    EXPECT_TRUE(test::is_close(actual, expected, 1e-5)) << get_name(loss);
    EXPECT_TRUE(test::is_close(outputs.grad(), reference_outputs.grad(), 1e-5)) << get_name(loss);
  }
}

}  // namespace
}  // namespace shardsage
