// The shardsage side of bench/features/: prints the median seconds of one library call on a whole graph.
//
//   run_call CALL DATA
#include <ATen/ops/cat.h>
#include <ATen/ops/rand.h>
#include <shardsage/base/error.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/job.h>
#include <shardsage/graph/block.h>
#include <shardsage/graph/buffer.h>
#include <shardsage/io/npy.h>
#include <shardsage/nn/graph_conv.h>
#include <shardsage/nn/message_passing.h>
#include <shardsage/nn/sage_conv.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/whole_graph.h>

using namespace shardsage;

namespace {

constexpr int64_t kOutFeatures = 48;
constexpr int64_t kQueryCount = 1000;

double measure_median_seconds(const std::function<void()>& call) {
  call();  // warm-up
  std::vector<double> seconds;
  for (const Stopwatch total; total.seconds() < 0.5;) {
    const Stopwatch stopwatch;
    call();
    seconds.push_back(stopwatch.seconds());
  }
  std::ranges::sort(seconds);
  return seconds[(seconds.size() - 1) / 2];
}

double time_on_graph(const std::string& name, const Path& directory) {
  const at::Tensor x = load_whole_graph({.data = directory}).features.tensor().requires_grad_();
  // The edges keep their file order, which is the order that DGL receives.
  const at::Tensor edges =
      to_tensor(ingest::NpyArray(ingest::open_file_source(directory / "edges.npy")).read_values<int64_t>())
          .view({2, -1});
  const at::Tensor src = at::cat({edges[0], edges[1]});
  const at::Tensor dst = at::cat({edges[1], edges[0]});
  const at::Tensor weights = at::rand({src.numel(), 1}).requires_grad_();
  const Graph graph_without_fields = Graph::homogeneous(src, dst, x.size(0));
  Graph graph = graph_without_fields;
  graph.ndata().set("x", x);
  graph.edata().set("w", weights);

  const auto run_backward = [&](const at::Tensor& result) {
    x.mutable_grad() = weights.mutable_grad() = at::Tensor();
    result.backward(result.detach());
  };
  const auto run_update_all = [&](const MessageFunction& message, const ReduceFunction& reduce) {
    update_all(graph, message, reduce);
    run_backward(graph.ndata().pop("h"));
  };
  const EdgeFunction copy_source = [](const EdgeBatch& batch) { return Named{{"m", batch.src["x"]}}; };
  const NodeFunction sum_mailbox = [](const NodeBatch& batch) {
    return Named{{"h", batch.mailbox["m"].sum(1)}};
  };
  std::map<std::string, std::function<void()>> calls{
      {"Graph", [&] { Graph::homogeneous(src, dst, x.size(0)).out_csr(); }},
      {"add_self_loops", [&] { graph_without_fields.add_self_loops(); }},
      {"edge_ids",
       [&] { graph_without_fields.edge_ids(src.slice(0, 0, kQueryCount), dst.slice(0, 0, kQueryCount)); }},
      {"to_block", [&] { to_block(graph_without_fields, make_range(0, kQueryCount)); }},
      {"copy_u, mean", [&] { run_update_all(fn::copy_u("x", "m"), fn::mean("m", "h")); }},
      {"copy_u, max", [&] { run_update_all(fn::copy_u("x", "m"), fn::max("m", "h")); }},
      {"u_mul_e, sum", [&] { run_update_all(fn::u_mul_e("x", "w", "m"), fn::sum("m", "h")); }},
      {"user functions", [&] { run_update_all(copy_source, sum_mailbox); }}};
  if (!calls.contains(name)) {
    const std::shared_ptr<Conv> layer = name == "GraphConv"
                                            ? std::shared_ptr<Conv>(GraphConv(x.size(1), kOutFeatures).ptr())
                                            : SAGEConv(x.size(1), kOutFeatures, name).ptr();
    calls[name] = [&, layer] { run_backward(layer->forward(graph, x)); };
  }
  return measure_median_seconds(calls[name]);
}

}  // namespace

int main(int argc, char** argv) {
  return run_job([&](const Group&) {
    require(argc == 3, "usage: run_call CALL DATA");
    reuse_all_buffers();
    const std::string name = argv[1];
    fmt::println("{}", name == "load_whole_graph"
                           ? measure_median_seconds([&] { load_whole_graph({.data = argv[2]}); })
                           : time_on_graph(name, argv[2]));
  });
}
